"""Writes the CSV files that Armlane produces, in a form that it reads back without loss."""

from collections.abc import Iterable
from string import ascii_letters, digits
from typing import IO

import polars as pl

from armlane.data.events import EVENT_TYPE_BY_NAME

_FORMULA_START = r"'*[=+\-@\t\r\n]"
"""Leading apostrophes are included, so that escaping can be reversed."""
_PLAIN_BYTES = (ascii_letters + digits + "_.:+-").encode()
_NEEDS_QUOTES = r'[",\r\n]|^\s|\s$'
"""An import trims a cell that is not quoted."""


def escape_formulas(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula (CSV injection)."""
    return text.str.replace(f"^({_FORMULA_START})", "'$1")


def unescape_formulas(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^'({_FORMULA_START})", "$1")


def format_timestamps(seconds: pl.Expr) -> pl.Expr:
    """Return ISO 8601 in UTC, or null for the timestamp 0, which means "unknown"."""
    # The fraction is rounded by itself, because the whole time in microseconds loses precision.
    fraction = ((seconds % 1) * 1e6).round().cast(pl.Int64)
    times = (seconds.floor().cast(pl.Int64) * 1_000_000 + fraction).cast(pl.Datetime("us"))
    texts = times.dt.to_string("iso:strict").str.strip_suffix(".000000") + "+00:00"
    return pl.when(seconds != 0).then(texts)


def select_type_names(type_codes: pl.Expr) -> pl.Expr:
    names = {event_type.value: name for name, event_type in EVENT_TYPE_BY_NAME.items()}
    return type_codes.replace_strict(names, return_dtype=pl.Enum(list(EVENT_TYPE_BY_NAME)))


def write_header(headings: Iterable[str], output: IO[bytes]) -> None:
    write_rows(pl.DataFrame([list(headings)], orient="row"), output)


def write_rows(rows: pl.DataFrame, output: IO[bytes], *, is_verbatim: bool = False) -> None:
    columns = [_format_column(column, is_verbatim=is_verbatim) for column in rows]
    pl.DataFrame(columns).write_csv(
        output, include_header=False, quote_style="never", line_terminator="\r\n"
    )


def _format_column(column: pl.Series, *, is_verbatim: bool) -> pl.Series:
    if column.dtype != pl.String or _is_plain_text(column):
        return column
    text = pl.first() if is_verbatim else escape_formulas(pl.first())
    quoted_text = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    formatted_text = pl.when(text.str.contains(_NEEDS_QUOTES)).then(quoted_text).otherwise(text)
    return column.to_frame().select(formatted_text.alias(column.name)).to_series()


def _is_plain_text(column: pl.Series) -> bool:
    """Rule out escaping and quoting, faster than a regular expression on each cell would."""
    has_other_bytes = bool(column.str.join().item().encode().translate(None, _PLAIN_BYTES))
    return not (has_other_bytes or any(column.str.starts_with(sign).any() for sign in "+-"))
