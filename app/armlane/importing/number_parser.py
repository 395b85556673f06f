"""Parses columns of ratings, quantities and prices."""

import re
from collections.abc import Sequence

import polars as pl

from armlane.errors import InputError

_NUMBER_PATTERN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA_PATTERN = re.compile(r"\d,(\d{1,2}|\d{4,})(?![\d,.])|\.\d{3},\d|\b0,\d")
_DECIMAL_POINT_PATTERN = re.compile(r"\d\.(\d{1,2}|\d{4,})(?![\d,.])|,\d{3}[.,]\d|\b0\.\d")
_AMBIGUOUS_COMMA = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3}|kr\.?|zł|Kč|Fr\.?)"


def is_number(text: str) -> bool:
    """Return whether `text` is a number with a decimal point or a decimal comma."""
    return bool(_NUMBER_PATTERN.fullmatch(text))


class NumberParser:
    """Converts one column.

    Its `sample_cells` decide what separates the digits of 1,234 or 1.234. If they show no decimals,
    `related_cells` from the file's other numeric columns decide.
    """

    def __init__(self, sample_cells: Sequence[str], related_cells: Sequence[str] = ()) -> None:
        for cells in (sample_cells, related_cells):
            self._has_decimal_comma = any(map(_DECIMAL_COMMA_PATTERN.search, cells))
            self._has_decimal_point = any(map(_DECIMAL_POINT_PATTERN.search, cells))
            if self._has_decimal_comma or self._has_decimal_point:
                break

    def parse_numbers(self, texts: pl.Series) -> pl.Series:
        """Return null for a cell that is not a finite number. Raise for an ambiguous one."""
        has_known_separator = self._has_decimal_comma or self._has_decimal_point
        if not has_known_separator and texts.str.contains(",", literal=True).any():
            ambiguous_texts = texts.filter(texts.str.contains(_AMBIGUOUS_COMMA))
            if not ambiguous_texts.is_empty():
                raise InputError(
                    f"the comma in {ambiguous_texts[0]!r} could separate decimals or thousands. "
                    "Save the values with a decimal point and no thousands separator"
                )
        return self._convert_texts(texts)

    def parse_amounts(self, texts: pl.Series) -> pl.Series:
        """Also accept a currency. Prices rarely have three decimals, so 1,234 is an integer."""
        return self._convert_texts(texts.str.replace_all(_CURRENCY, "").str.strip_chars())

    def _convert_texts(self, texts: pl.Series) -> pl.Series:
        numbers = texts.cast(pl.Float64, strict=False)
        is_comma_column = self._has_decimal_comma and not self._has_decimal_point
        if is_comma_column or numbers.null_count() > texts.null_count():
            numbers = _normalise_numbers(texts, is_comma_column).cast(pl.Float64, strict=False)
        return numbers.set(~numbers.is_finite().fill_null(True), None)


def _normalise_numbers(texts: pl.Series, has_decimal_comma: bool) -> pl.Series:
    """Remove thousands separators, and use a leading minus and a decimal point."""
    separator = r"\." if has_decimal_comma else ","
    text = (
        pl.col(texts.name)
        .str.normalize("NFKC")
        .str.replace("\N{MINUS SIGN}", "-", literal=True)
        .str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}")
    )
    group_mark = rf"[{separator}\s'\u2019]"
    is_grouped = text.str.contains(
        rf"^[-+]?[1-9]\d{{0,2}}({group_mark}\d{{2,3}})*{group_mark}\d{{3}}([.,]\d*)?$"
    )
    ungrouped = pl.when(is_grouped).then(text.str.replace_all(group_mark, "")).otherwise(text)
    return texts.to_frame().select(ungrouped.str.replace(",", ".", literal=True)).to_series()
