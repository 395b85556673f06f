from pathlib import Path

import pytest
from typer.main import get_command

from armlane.cli.commands import app


@pytest.fixture
def run_command(capfd):
    """A function that runs a command in this process, and returns its `.out` and `.err`."""

    def run_arguments(*arguments):
        capfd.readouterr()
        get_command(app).main([str(argument) for argument in arguments], standalone_mode=False)
        return capfd.readouterr()

    return run_arguments


@pytest.fixture
def write_table(tmp_path):
    """A function that writes rows to ratings.csv in the working directory, and returns its path."""

    def write_rows(rows):
        lines = [",".join(str(cell) for cell in row) for row in rows]
        (tmp_path / "ratings.csv").write_text("\n".join(lines), encoding="utf-8")
        return Path("ratings.csv")

    return write_rows
