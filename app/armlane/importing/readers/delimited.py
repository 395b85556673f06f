"""Reads CSV, TSV and other delimited text.

Polars splits the text, but not with `read_csv`, which cannot number lines and takes the quotation
mark of `12" lamp` for the start of a quoted cell. Here a cell is quoted only if quotation marks
enclose all of it.
"""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from armlane.errors import InputError
from armlane.importing.readers.base import SAMPLE_ROW_COUNT, HeaderPredicate, TableReader
from armlane.importing.readers.input_file import MAX_RECORD_LENGTH, InputFile, ProgressCallback

_DELIMITERS = ("\t", "::", ";", "|", ",", " ")
"""In order of preference: commas and spaces also occur inside numbers and dates."""
_MAX_CONSISTENT_FRACTION = 0.75
"""Caps a delimiter's score, because a title or a note need not have the table's cell count."""
_SPACE_SCORE_WEIGHT = 0.25
_SAMPLE_LINE_LENGTH = 10_000
_PADDING = " \t\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
_UNIT_SEPARATOR = "\x1f"
_OPEN_QUOTED_CELL = r' *"(?:[^"]|"")*'


class DelimitedReader(TableReader):
    """Infers the delimiter from the first lines."""

    def __init__(self, file: InputFile, is_header: HeaderPredicate) -> None:
        super().__init__(file)
        lines = (line for block in file.read_text_blocks() for line in block.split("\n"))
        non_blank_lines = (line[:_SAMPLE_LINE_LENGTH] for line in lines if line.strip())
        sample_lines = list(islice(non_blank_lines, SAMPLE_ROW_COUNT))
        self.delimiter = max(
            _DELIMITERS, key=lambda delimiter: _score_delimiter(delimiter, sample_lines, is_header)
        )

    def describe_format(self) -> str:
        return f"{self.file.encoding} text, separated by {self.delimiter!r}"

    def read_batches(self, on_progress: ProgressCallback | None = None) -> Iterator[pl.DataFrame]:
        first_line = 1
        open_record = ""
        for block in self.file.read_text_blocks(on_progress):
            text = open_record + block
            # The MovieLens format quotes nothing.
            if self.delimiter == "::" or '"' not in text:
                batch = self._split_plain_text(text, first_line)
            else:
                batch, open_record = self._split_quoted_text(text, first_line)
            first_line += text.count("\n") - open_record.count("\n")
            if len(open_record) > MAX_RECORD_LENGTH:
                break
            yield batch
        if open_record:
            raise self._create_quotation_error(first_line)

    def _split_plain_text(self, text: str, first_line: int) -> pl.DataFrame:
        # The line feed keeps Polars from taking the first bytes for a compression header.
        lines = pl.read_lines(b"\n" + text.encode()).to_series().slice(1)
        if self.delimiter == " ":
            lines = lines.str.strip_chars().str.replace_all(" +", " ")
        cells = lines.str.split(self.delimiter)
        if any(space in text for space in _PADDING if space != self.delimiter):
            cells = cells.list.eval(pl.element().str.strip_chars())
        line_numbers = pl.int_range(first_line, first_line + len(lines), eager=True)
        return pl.DataFrame({"line": line_numbers, "cells": cells})

    def _split_quoted_text(self, text: str, first_line: int) -> tuple[pl.DataFrame, str]:
        """Return the complete records, and the text of a last one whose quoted cell is open."""
        delimiter = pl.escape_regex(self.delimiter)
        separator = " +" if self.delimiter == " " else delimiter
        padding = "" if self.delimiter == " " else " *"
        cell_pattern = (
            rf'{_OPEN_QUOTED_CELL}"{padding}(?:\n|{separator})'
            rf"|{_OPEN_QUOTED_CELL}\z"
            rf"|[^{delimiter}\n]*(?:\n|{separator})"
        )
        tokens = pl.Series([text]).str.extract_all(cell_pattern).explode()
        line_feed_counts = tokens.str.count_matches("\n", literal=True).cast(pl.Int64)
        frame = pl.DataFrame(
            {
                "token": tokens,
                "line": first_line + line_feed_counts.cum_sum() - line_feed_counts,
                "record": tokens.str.ends_with("\n").shift(fill_value=False).cum_sum(),
            }
        )
        open_record = ""
        if tokens.tail(1).str.contains(rf"^{_OPEN_QUOTED_CELL}\z").item():
            is_last_record = pl.col("record") == pl.col("record").last()
            open_record = "".join(frame.filter(is_last_record)["token"])
            frame = frame.filter(~is_last_record)

        frame = frame.with_columns(cell=pl.col("token").str.head(-1).str.strip_chars())
        unmatched = frame.filter(pl.col("cell").str.contains('^"[^"]*$'))
        if not unmatched.is_empty():
            raise self._create_quotation_error(unmatched["line"][0])
        records = (
            frame.with_columns(cell=_unquote_cell(pl.col("cell")))
            .group_by(pl.col("record").set_sorted(), maintain_order=True)
            .agg(pl.col("line").first(), cells="cell")
        )
        return records.drop("record"), open_record

    def _create_quotation_error(self, line_number: int) -> InputError:
        return InputError(
            f"{self.file.path}, line {line_number}: a cell starts with a quotation mark "
            "that is never closed"
        )


def _unquote_cell(cell: pl.Expr) -> pl.Expr:
    is_quoted = cell.str.contains(f'^{_OPEN_QUOTED_CELL}"$')
    content = cell.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    return pl.when(is_quoted).then(content).otherwise(cell)


class _DelimiterScore(NamedTuple):
    """Compared field by field; higher is better."""

    has_header: bool
    consistency: float
    """Grows with the number of lines that split into the same number of cells."""


def _score_delimiter(
    delimiter: str, sample_lines: Sequence[str], is_header: HeaderPredicate
) -> _DelimiterScore:
    # The csv module takes only one character as a delimiter.
    lines = (line.replace(delimiter, _UNIT_SEPARATOR) + "\n" for line in sample_lines)
    try:
        rows = list(csv.reader(lines, delimiter=_UNIT_SEPARATOR, skipinitialspace=True))
    except csv.Error:
        return _DelimiterScore(has_header=False, consistency=0)
    row_counts_by_length = Counter(len(row) for row in rows if len(row) > 1)
    consistent_row_count = max(row_counts_by_length.values(), default=0)
    if delimiter == " ":
        # Split at spaces, a title such as "User item ratings" would match as a header.
        return _DelimiterScore(
            has_header=False, consistency=_SPACE_SCORE_WEIGHT * consistent_row_count
        )
    return _DelimiterScore(
        has_header=any(is_header([cell.strip() for cell in row]) for row in rows),
        consistency=min(consistent_row_count, _MAX_CONSISTENT_FRACTION * len(rows)),
    )
