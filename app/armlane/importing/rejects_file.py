"""The CSV file of the rows that an import rejected."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO

import polars as pl

from armlane.importing.column_mapping import ColumnMapping
from armlane.importing.csv_format import write_header, write_rows


class RejectsFile:
    """The file and its directories are created only when the first row is written.

    Without `has_whole_rows`, a row shows only its faulty cell, so the file identifies no user.
    """

    def __init__(self, path: Path, mapping: ColumnMapping, *, has_whole_rows: bool) -> None:
        self.path = path
        self._mapping = mapping
        self._has_whole_rows = has_whole_rows
        self._resources = ExitStack()

    def write_rows(self, rows: pl.DataFrame) -> None:
        longest_row = rows.select(pl.col("cells").list.len().max()).item()
        cells = [
            pl.when(self._has_whole_rows | (pl.col("faulty_index") == index))
            .then(pl.col("cells").list.get(index, null_on_oob=True))
            .alias(str(index))
            for index in range(max(longest_row, self._mapping.column_count))
        ]
        write_rows(rows.select("line", "reason", *cells), self._file)

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def _file(self) -> IO[bytes]:
        _create_private_parents(self.path)
        file = self._resources.enter_context(self.path.open("wb", buffering=0))
        write_header(["line", "reason", *self._mapping.header], file)
        return file


def _create_private_parents(path: Path) -> None:
    """Rows can hold personal data, and one of the parents may be the data directory."""
    # `mkdir(parents=True)` would apply the mode only to the last directory.
    for directory in reversed(path.parents):
        if not directory.is_dir():
            directory.mkdir(mode=0o700, exist_ok=True)
