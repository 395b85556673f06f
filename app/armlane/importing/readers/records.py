"""The base of the formats whose rows are records with named fields."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import polars as pl

from armlane.errors import InputError
from armlane.importing.readers.base import TableReader, TableRow, batch_rows
from armlane.importing.readers.cell_format import flatten_record, format_cell
from armlane.importing.readers.input_file import InputFile, ProgressCallback

MAX_FIELD_COUNT = 1000

type NumberedRecords = Iterator[tuple[int, dict[str, Any]]]


class RecordReader(TableReader):
    """A table whose header is the field names. A field's type can differ between records."""

    has_native_lists = True

    def __init__(self, file: InputFile, *, is_flattened: bool) -> None:
        super().__init__(file)
        self._is_flattened = is_flattened

    @abstractmethod
    def read_records(self, on_progress: ProgressCallback | None) -> NumberedRecords: ...

    def read_batches(self, on_progress: ProgressCallback | None = None) -> Iterator[pl.DataFrame]:
        field_names = self._field_names
        yield from batch_rows([TableRow(0, field_names)])
        yield from batch_rows(
            TableRow(number, [format_cell(record.get(name)) for name in field_names])
            for number, record in self._read_flat_records(on_progress)
        )

    @cached_property
    def _field_names(self) -> list[str]:
        """In order of first occurrence in the whole file, because any record may add a field."""
        fields: dict[str, Any] = {}
        for number, record in self._read_flat_records(None):
            fields.update(record)
            if len(fields) > MAX_FIELD_COUNT:
                raise InputError(
                    f"{self.file.path}, line {number}: {len(fields):,} distinct fields; "
                    f"expected at most {MAX_FIELD_COUNT:,}"
                )
        return list(fields)

    def _read_flat_records(self, on_progress: ProgressCallback | None) -> NumberedRecords:
        for number, record in self.read_records(on_progress):
            for flat_record in flatten_record(record) if self._is_flattened else [record]:
                yield number, flat_record
