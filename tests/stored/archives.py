"""Access to the stored installations in this directory."""

import json
import tarfile
from pathlib import Path

STORED_REVISIONS = ["0001", "0002"]


def extract_installation(revision, directory):
    """Unpack the archive of `revision` into `directory`, and return its `expected.json`."""
    with tarfile.open(Path(__file__).with_name(f"schema-{revision}.tar.gz")) as archive:
        archive.extractall(directory, filter="data")
    return json.loads((directory / "expected.json").read_text())


def select_expected_fields(actual, expected):
    """Return `actual` without the keys that `expected` lacks, since a release may add fields."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: select_expected_fields(actual[key], expected[key]) for key in expected}
    if isinstance(expected, list) and isinstance(actual, list):
        return [select_expected_fields(*pair) for pair in zip(actual, expected, strict=True)]
    return actual
