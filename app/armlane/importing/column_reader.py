"""Reads the data rows of a table as columns, and sets aside the rows that fail a check."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from armlane.data.limits import MAX_ID_LENGTH
from armlane.errors import InputError
from armlane.importing.column_mapping import ColumnMapping, get_column_cells, is_mostly
from armlane.importing.number_parser import NumberParser
from armlane.importing.options import ColumnRole, DateOrder
from armlane.importing.readers.base import TableReader
from armlane.importing.readers.input_file import ProgressCallback
from armlane.importing.rejections import RejectionLog, RejectionReason, RowCheck
from armlane.importing.timestamp_parser import TimestampParser

_INTEGRAL_FLOAT = r"^(0|[1-9]\d*)[.,]0$"
_EXCEL_TEXT_FORMULA = r'^="(.*)"$'
_NUMERIC_ROLES = (ColumnRole.VALUE, ColumnRole.QUANTITY, ColumnRole.PRICE)
_CELLS = pl.col("cells")


class ColumnReader:
    """The rows of `table` below its header, with the columns of `mapping`."""

    def __init__(self, table: TableReader, mapping: ColumnMapping) -> None:
        self.table = table
        self.mapping = mapping
        self.rejections = RejectionLog()

    def convert_batches(
        self,
        convert_batch: Callable[[pl.DataFrame], pl.DataFrame],
        on_progress: ProgressCallback | None = None,
    ) -> Iterator[pl.DataFrame]:
        """Yield `convert_batch(batch)` for each batch. Raise `InputError` if no row is usable."""
        path = self.table.file.path
        has_rows = False
        for batch in self._read_data_batches(on_progress):
            try:
                converted_batch = convert_batch(self._reject_long_rows(batch))
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            if not converted_batch.is_empty():
                has_rows = True
                yield converted_batch
        if not has_rows:
            reasons = "".join(f"; {reason}" for reason in self.rejections.describe_reasons())
            raise InputError(f"{path} has no usable rows{reasons}")

    def reject_rows(self, batch: pl.DataFrame, checks: Sequence[RowCheck]) -> pl.DataFrame:
        """Return the rows that pass `checks`. Log each other row with the first that it fails."""
        failed_check = pl.coalesce(
            pl.when(check.is_rejected).then(index) for index, check in enumerate(checks)
        )
        failed_checks = batch.select(failed_check).to_series()
        is_rejected = failed_checks.is_not_null()
        if not is_rejected.any():
            return batch
        check_indices = failed_checks.drop_nulls()
        reasons = pl.Series([check.reason.value for check in checks])
        column_indices = pl.Series([check.column_index for check in checks], dtype=pl.Int64)
        rejected_rows = batch.filter(is_rejected).select(
            "line",
            "cells",
            reason=reasons.gather(check_indices),
            faulty_index=column_indices.gather(check_indices),
        )
        self.rejections.record_rows(rejected_rows)
        return batch.filter(~is_rejected)

    def select_text(self, role: ColumnRole) -> pl.Expr:
        """Select the trimmed cells of `role`. Empty cells, and all of a missing role, are null."""
        if role not in self.mapping.indices:
            return pl.lit(None, pl.String)
        return select_column(self.mapping.indices[role])

    def select_ids(self, role: ColumnRole) -> pl.Expr:
        """Select ids as they were written, apart from what a program adds to a whole column.

        A data frame writes 17850 as 17850.0 once its column has a missing value, and an export for
        Excel protects 007 as ="007".
        """
        if role not in self.mapping.indices:
            return pl.lit(None, pl.String)
        ids = _CELLS.list.get(self.mapping.indices[role], null_on_oob=True)
        for pattern in () if self.mapping.is_own_export else (_INTEGRAL_FLOAT, _EXCEL_TEXT_FORMULA):
            if is_mostly(self.get_sample_cells(role), re.compile(pattern).match, fraction=1):
                ids = ids.str.replace(pattern, "$1")
        return pl.when(ids.str.strip_chars() != "").then(ids)

    def get_sample_cells(self, role: ColumnRole) -> list[str]:
        """Return the non-empty cells of `role` in the sample."""
        index = self.mapping.indices.get(role)
        return [] if index is None else self.get_sample_column(index)

    def get_sample_column(self, index: int) -> list[str]:
        data_rows = [
            row
            for row in self.table.sample
            if row.line_number > self.mapping.header_line_number
            and row.cells != self.mapping.header
            and len(row.cells) >= min(2, self.mapping.column_count)
        ]
        return get_column_cells(data_rows, index)

    def create_number_parser(self, role: ColumnRole) -> NumberParser:
        related_cells = [cell for other in _NUMERIC_ROLES for cell in self.get_sample_cells(other)]
        return NumberParser(self.get_sample_cells(role), related_cells)

    def create_timestamp_parser(
        self, role: ColumnRole, date_order: DateOrder | None
    ) -> TimestampParser:
        return TimestampParser(date_order, read_column=partial(self._read_column, role))

    def _read_column(self, role: ColumnRole) -> Iterator[pl.Series]:
        for batch in self._read_data_batches():
            yield batch.with_columns(text=self.select_text(role))["text"]

    def _read_data_batches(
        self, on_progress: ProgressCallback | None = None
    ) -> Iterator[pl.DataFrame]:
        header = self.mapping.header
        first_cell = _CELLS.list.first()
        for batch in self.table.read_batches(on_progress):
            is_skipped = pl.col("line") <= self.mapping.header_line_number
            # The first cell rules out most batches, which saves joining the cells of every row.
            if batch.select(first_cell.is_in(["", *header[:1]]).any()).item():
                joined_cells = _CELLS.list.join("").str.strip_chars()
                # The header recurs where several exports were concatenated.
                is_skipped |= joined_cells.is_in(["", "".join(header)])
            if not (data_rows := batch.filter(~is_skipped)).is_empty():
                yield data_rows

    def _reject_long_rows(self, batch: pl.DataFrame) -> pl.DataFrame:
        column_count = self.mapping.column_count
        if not (batch["cells"].list.len() > column_count).any():
            return batch
        has_extra_cells = _CELLS.list.slice(column_count).list.join("") != ""
        return self.reject_rows(batch, [RowCheck(RejectionReason.TOO_MANY_CELLS, has_extra_cells)])


def select_column(index: int) -> pl.Expr:
    """Select the trimmed cells of one column, with null for an empty one."""
    return _CELLS.list.get(index, null_on_oob=True).str.strip_chars().replace("", None)


def is_unstorable(text: pl.Expr, max_length: int = MAX_ID_LENGTH) -> pl.Expr:
    return (text.str.len_chars() > max_length) | text.str.contains("\0", literal=True)


def is_rounded_id(ids: pl.Expr) -> pl.Expr:
    """A spreadsheet saves a long number as 4.00638E+12, which merges different ids."""
    return ids.str.contains(r"^\d[.,]\d+E\+\d\d$")


def rank_ids(ids: pl.Series) -> pl.Series:
    """Return the index of each id among the sorted distinct ids."""
    return ids.cast(pl.Enum(ids.unique().sort())).to_physical()


def map_distinct(
    texts: pl.Series, convert: Callable[[str], object], data_type: pl.DataType | type[pl.DataType]
) -> pl.Series:
    """Apply `convert` once to each distinct text. Nulls stay null."""
    results = {text: convert(text) for text in texts.drop_nulls().unique()}
    if not results:
        return texts.cast(data_type)
    return texts.replace_strict(results, default=None, return_dtype=data_type)
