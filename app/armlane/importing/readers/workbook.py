"""Reads one sheet of an Excel or OpenDocument workbook."""

from collections.abc import Iterator
from itertools import islice

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from armlane.errors import InputError
from armlane.importing.readers.base import (
    SAMPLE_ROW_COUNT,
    HeaderPredicate,
    TableReader,
    TableRow,
    batch_rows,
)
from armlane.importing.readers.cell_format import format_cell
from armlane.importing.readers.input_file import InputFile, ProgressCallback


class WorkbookReader(TableReader):
    """Without `sheet_name`, it reads the only sheet that has a header, or else any cells."""

    def __init__(self, file: InputFile, sheet_name: str | None, is_header: HeaderPredicate) -> None:
        super().__init__(file)
        try:
            with CalamineWorkbook.from_object(file.get_seekable_source()) as workbook:
                sheets = [
                    workbook.get_sheet_by_name(name, load_merged_cells=False)
                    for name in workbook.sheet_names
                ]
        except CalamineError as error:
            raise InputError(f"{file.path} cannot be read as a workbook: {error}") from None
        sheets = [sheet for sheet in sheets if sheet.height]
        if sheet_name is None:
            candidates = [sheet for sheet in sheets if _has_header(sheet, is_header)] or sheets
        else:
            candidates = [sheet for sheet in sheets if sheet.name == sheet_name]
        if len(candidates) != 1:
            names = [sheet.name for sheet in candidates or sheets]
            raise InputError(f"{file.path} has tables in the sheets {names}. Name one with --sheet")
        self._sheet = candidates[0]

    def describe_format(self) -> str:
        return f"sheet {self._sheet.name!r}"

    def read_batches(self, on_progress: ProgressCallback | None = None) -> Iterator[pl.DataFrame]:
        return batch_rows(_read_rows(self._sheet))


def _read_rows(sheet: CalamineSheet) -> Iterator[TableRow]:
    for row_number, values in enumerate(sheet.iter_rows(), start=1):
        yield TableRow(row_number, [format_cell(value).strip() for value in values])


def _has_header(sheet: CalamineSheet, is_header: HeaderPredicate) -> bool:
    return any(is_header(row.cells) for row in islice(_read_rows(sheet), SAMPLE_ROW_COUNT))
