"""Reads Parquet. It has no lines, so a row's line number is its row number."""

from collections.abc import Iterator

import polars as pl

from armlane.errors import InputError
from armlane.importing.readers.base import ROWS_PER_BATCH, TableRow, batch_rows
from armlane.importing.readers.cell_format import format_cell
from armlane.importing.readers.input_file import ProgressCallback
from armlane.importing.readers.records import NumberedRecords, RecordReader


class ParquetReader(RecordReader):
    def describe_format(self) -> str:
        return "Parquet"

    def read_batches(self, on_progress: ProgressCallback | None = None) -> Iterator[pl.DataFrame]:
        schema = next(self._read_frames(None), pl.DataFrame()).schema
        if self._is_flattened and any(map(_has_fields, schema.dtypes())):
            yield from super().read_batches(on_progress)
            return
        yield from batch_rows([TableRow(0, schema.names())])
        first_row = 1
        for frame in self._read_frames(on_progress):
            yield pl.DataFrame([_format_column(column) for column in frame]).select(
                line=pl.int_range(first_row, first_row + len(frame)),
                cells=pl.concat_list(pl.all().fill_null("")),
            )
            first_row += len(frame)

    def read_records(self, on_progress: ProgressCallback | None) -> NumberedRecords:
        frames = self._read_frames(on_progress)
        return enumerate((row for frame in frames for row in frame.iter_rows(named=True)), start=1)

    def _read_frames(self, on_progress: ProgressCallback | None) -> Iterator[pl.DataFrame]:
        try:
            table = pl.scan_parquet(self.file.get_seekable_source(), glob=False)
            row_count = table.select(pl.len()).collect().item()
            for offset in range(0, row_count, ROWS_PER_BATCH):
                yield table.slice(offset, ROWS_PER_BATCH).collect()
                if on_progress:
                    on_progress(min(1, (offset + ROWS_PER_BATCH) / row_count))
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{self.file.path} cannot be read as Parquet: {error}") from None


def _has_fields(data_type: object) -> bool:
    if isinstance(data_type, pl.List):
        return _has_fields(data_type.inner)
    return isinstance(data_type, pl.Struct)


def _format_column(column: pl.Series) -> pl.Series:
    data_type = column.dtype
    if data_type.is_float() or data_type.is_decimal():
        numbers = column.fill_nan(None) if data_type.is_float() else column
        return numbers.cast(pl.String).str.replace(r"\.0+$", "")
    if data_type.is_integer() or data_type in (pl.String, pl.Date, pl.Datetime, pl.Categorical):
        return column.cast(pl.String)
    return pl.Series(column.name, [format_cell(value) for value in column.to_list()], pl.String)
