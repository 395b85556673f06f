import pytest


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text (as UTF-8) or bytes to a temporary file and returns its path."""

    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes each line of a text file a batch."""
    monkeypatch.setattr("armlane.importing.readers.input_file.BLOCK_LENGTH", 1)
