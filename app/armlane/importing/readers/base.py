"""The interface of all file formats: a file is a table of text cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import batched, islice
from typing import NamedTuple

import polars as pl

from armlane.importing.readers.input_file import InputFile, ProgressCallback

SAMPLE_ROW_COUNT = 200
ROWS_PER_BATCH = 50_000
BATCH_SCHEMA = pl.Schema({"line": pl.Int64(), "cells": pl.List(pl.String)})

type HeaderPredicate = Callable[[list[str]], bool]


class TableRow(NamedTuple):
    line_number: int
    """Counted from 1. In a format with named fields, the names are a row with number 0."""
    cells: list[str]


class TableReader(ABC):
    has_native_lists = False
    """Whether the format has lists, whose elements are then joined by vertical bars."""

    def __init__(self, file: InputFile) -> None:
        self.file = file

    @abstractmethod
    def read_batches(self, on_progress: ProgressCallback | None = None) -> Iterator[pl.DataFrame]:
        """Yield all rows as frames of `BATCH_SCHEMA`. Every call is an independent pass."""

    @abstractmethod
    def describe_format(self) -> str: ...

    @cached_property
    def sample(self) -> list[TableRow]:
        """The first rows that are not empty, from which the columns are inferred."""
        rows = (
            TableRow(line_number, [cell.strip() for cell in cells])
            for batch in self.read_batches()
            for line_number, cells in batch.iter_rows()
        )
        return list(islice((row for row in rows if any(row.cells)), SAMPLE_ROW_COUNT))


def batch_rows(rows: Iterable[TableRow]) -> Iterator[pl.DataFrame]:
    for batch in batched(rows, ROWS_PER_BATCH, strict=False):
        line_numbers, cells = zip(*batch, strict=True)
        yield pl.DataFrame({"line": line_numbers, "cells": cells}, schema=BATCH_SCHEMA)
