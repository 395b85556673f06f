"""Loads the file that a lab command runs on."""

from armlane.cli.console import print_note
from armlane.importing.interactions import InteractionFile
from armlane.lab.dataset import RatingsDataset


def load_dataset(file: InteractionFile) -> RatingsDataset:
    """Read all of `file` into memory, and print how many rows were rejected."""
    dataset = RatingsDataset.from_file(file)
    for description in file.reader.rejections.describe_reasons():
        print_note(description)
    return dataset
