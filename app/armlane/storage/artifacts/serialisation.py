"""One artifact as a directory of NumPy arrays and JSON. Nothing is pickled."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from armlane.errors import ArmlaneError, ErrorCode, InputError
from armlane.storage.artifacts.codec import Decoder, Encoder

FORMAT = 4
"""Increment it when a stored class changes. The worker rebuilds older artifacts from SQL."""
MANIFEST_FILE = "manifest.json"
VALUE_FILE = "value.json"


class CorruptArtifactError(ArmlaneError):
    """An artifact is missing, truncated or in an older format. The worker can rebuild it."""

    code = ErrorCode.UNAVAILABLE


def write_artifact(value: object, directory: Path) -> None:
    """Create `directory`, write `value` into it and flush it to disk."""
    encoder = Encoder()
    root_node = encoder.encode(value)

    directory.mkdir(parents=True)
    for path, array in encoder.arrays.items():
        with _create_synced_file(directory / f"{path}.npy") as file:
            np.save(file, array, allow_pickle=False)
    with _create_synced_file(directory / VALUE_FILE) as file:
        file.write(orjson.dumps(root_node))

    # The manifest is written last, so an interrupted write leaves an invalid artifact.
    sizes = {path.name: path.stat().st_size for path in directory.iterdir()}
    with _create_synced_file(directory / MANIFEST_FILE) as file:
        file.write(orjson.dumps({"format": FORMAT, "sizes": sizes}))
    _sync_directory(directory)
    _sync_directory(directory.parent)


def read_artifact[T](directory: Path, value_type: type[T]) -> T:
    """Return the value in `directory`. Its arrays are memory-mapped and read-only."""

    def load_array(path: str) -> NDArray[Any]:
        array = np.load(directory / f"{path}.npy", mmap_mode="r", allow_pickle=False)
        return np.asarray(array)  # Indexing an `np.memmap` would run Python code every time.

    try:
        _validate_artifact(directory)
        root_node = orjson.loads((directory / VALUE_FILE).read_bytes())
        return Decoder(load_array).decode(root_node, value_type)
    except (OSError, EOFError, ValueError, LookupError) as error:
        raise CorruptArtifactError(f"Artifact {directory} cannot be read: {error}") from error


def is_valid_artifact(directory: Path) -> bool:
    """Return whether `directory` is in the current format and its files have the right sizes."""
    try:
        _validate_artifact(directory)
    except OSError, ValueError, KeyError:
        return False
    return True


def _validate_artifact(directory: Path) -> None:
    manifest = orjson.loads((directory / MANIFEST_FILE).read_bytes())
    if manifest["format"] > FORMAT:
        raise InputError(
            f"Artifact {directory} was written by a newer release of Armlane: "
            f"format={manifest['format']}; expected at most {FORMAT}"
        )
    if manifest["format"] < FORMAT:
        raise ValueError(f"format={manifest['format']}; expected {FORMAT}")
    for name, expected_size in manifest["sizes"].items():
        size = (directory / name).stat().st_size
        if size != expected_size:
            raise ValueError(f"{name} has {size} bytes; expected {expected_size}")


@contextmanager
def _create_synced_file(path: Path) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
