"""Parses Unix times, ISO 8601, written dates and spreadsheet serial dates."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property

import dateutil.parser
import polars as pl

from armlane.errors import InputError
from armlane.importing.options import DateOrder
from armlane.importing.vocabulary import UTC_OFFSET_HOURS

_MIN_TIMESTAMP = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
_MAX_TIMESTAMP = datetime(3000, 1, 1, tzinfo=UTC).timestamp()
_SECONDS_PER_DAY = 86_400
_SECONDS_PER_HOUR = 3600
_MONTHS_PER_YEAR = 12

# A spreadsheet stores a date as a serial number of days.
_SERIAL_DATE_1970 = 25_569
_SERIAL_DATE_2100 = 73_051

_DEFAULT_DATE = datetime(4, 1, 1, tzinfo=UTC)
"""Completes a partial date. Its year is out of range, so a date without a year is rejected."""

_DAY_MONTH_YEAR = r"^(?<first>\d{1,2})[-/. ] ?(?<second>\d{1,2})[-/.,] ?(?<year>\d{4}|\d{2})\b"
"""A date that starts with the day and the month, in either order."""
_COMPACT_DATE = r"^(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?$"
"""YYYYMMDD, optionally followed by hhmm or hhmmss."""
_COMPACT_DATE_LENGTHS = [8, 12, 14]
_ISO_FORMATS = ("%F %T%.f", "%F %T%.f%#z", "%F", "%F %R")

_DATE_PATTERN = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|(\w+,? )?(\d\d?[- ][A-Z][a-z]{2,8}[- ]|[A-Z][a-z]{2,8} \d\d?,? )\d{2,4})([T ,].*)?"
)
_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?", re.IGNORECASE)
_UTC_PREFIX_PATTERN = re.compile(r"(?:GMT|UTC) ?([-+][\d:]+)( \(.*\))?")


def is_date(text: str) -> bool:
    """Return whether `text` looks like a date that is not written as one number."""
    return bool(_DATE_PATTERN.fullmatch(text))


def is_time_of_day(text: str) -> bool:
    return bool(_TIME_OF_DAY_PATTERN.fullmatch(text))


class TimestampParser:
    """Converts the cells of one column to Unix seconds. A time without an offset is in UTC.

    Some formats can be told apart only by the rest of the column. `read_column` yields all its
    cells, and is called only when such a format occurs.
    """

    def __init__(
        self, date_order: DateOrder | None, read_column: Callable[[], Iterable[pl.Series]]
    ) -> None:
        self._date_order = date_order
        self._read_column = read_column

    def parse_timestamps(self, texts: pl.Series) -> pl.Series:
        """Return null for a cell that is null or cannot be parsed."""
        timestamps = self._convert_numbers(_parse_numbers(texts))
        if timestamps.null_count() > texts.null_count():
            dates = texts.filter(timestamps.is_null()).drop_nulls().unique(maintain_order=True)
            parsed_dates = texts.replace_strict(dates, self._parse_dates(dates), default=None)
            timestamps = timestamps.fill_null(parsed_dates)
        is_in_range = timestamps.is_between(_MIN_TIMESTAMP, _MAX_TIMESTAMP)
        return timestamps.set(~is_in_range.fill_null(True), None)

    def _convert_numbers(self, numbers: pl.Series) -> pl.Series:
        if _is_serial_date(numbers).any() and self._has_serial_dates:
            return ((numbers - _SERIAL_DATE_1970) * _SECONDS_PER_DAY).round()
        # Too large for seconds: the unit is milliseconds, microseconds or nanoseconds.
        for _ in range(3):
            numbers = (numbers / 1000).zip_with(numbers > _MAX_TIMESTAMP, numbers)
        return numbers

    def _parse_dates(self, texts: pl.Series) -> pl.Series:
        """Parse ISO 8601 as a column, and any other format cell by cell."""
        texts = self._move_year_first(texts)
        iso_texts = texts.str.replace(r"^(\d{4}-\d\d-\d\d)T", "$1 ").str.replace(" UTC$", "")
        timestamps = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)
        for iso_format in _ISO_FORMATS:
            if timestamps.has_nulls():
                times = iso_texts.str.to_datetime(
                    iso_format, time_unit="us", strict=False, cache=False
                )
                is_iso = iso_texts.str.contains(r"^\d{4}-")
                seconds = (times.dt.epoch("us") / 1e6).zip_with(is_iso, timestamps)
                timestamps = timestamps.fill_null(seconds)
        indices = timestamps.is_null().arg_true()
        written_dates = [_parse_written_date(text) for text in texts.gather(indices)]
        return timestamps.scatter(indices, pl.Series(written_dates, dtype=pl.Float64))

    def _move_year_first(self, texts: pl.Series) -> pl.Series:
        parts = _extract_day_and_month(texts)
        if parts.is_empty():
            return texts
        depends_on_order = (parts["first"] != parts["second"]).any()
        is_day_first = depends_on_order and self._resolved_date_order == "day"
        month_and_day = "${second}-${first}" if is_day_first else "${first}-${second}"
        return (
            texts.str.replace(_DAY_MONTH_YEAR, "\0${year}-" + month_and_day)
            .str.replace(r"^\x00([0-6]\d-)", "20$1")
            .str.replace(r"^\x00(\d\d-)", "19$1")
            .str.strip_prefix("\0")
        )

    @cached_property
    def _has_serial_dates(self) -> bool:
        return all(_is_serial_date(_parse_numbers(texts)).all() for texts in self._read_column())

    @cached_property
    def _resolved_date_order(self) -> DateOrder:
        return self._date_order or _infer_date_order(self._read_column())


def _parse_numbers(texts: pl.Series) -> pl.Series:
    """Return null for a cell that is not a number, or is a compact date."""
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() > texts.null_count():
        numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if texts.str.len_bytes().is_in(_COMPACT_DATE_LENGTHS).any():
        numbers = numbers.set(texts.str.contains(_COMPACT_DATE).fill_null(False), None)
    return numbers.fill_nan(None)


def _is_serial_date(numbers: pl.Series) -> pl.Series:
    return numbers.is_between(_SERIAL_DATE_1970, _SERIAL_DATE_2100)


def _parse_written_date(text: str) -> float | None:
    # dateutil follows POSIX, in which GMT+2 is two hours behind UTC.
    text = _UTC_PREFIX_PATTERN.sub(r"\1", text)
    try:
        date = dateutil.parser.parse(text, default=_DEFAULT_DATE, tzinfos=_get_utc_offset)
        return date.timestamp()
    except ValueError, OverflowError:
        return None


def _get_utc_offset(zone_name: str | None, offset_seconds: int | None) -> int:
    if offset_seconds is not None or zone_name is None:
        return offset_seconds or 0
    if zone_name not in UTC_OFFSET_HOURS:
        raise ValueError(f"The time zone {zone_name!r} is unknown or ambiguous")
    return UTC_OFFSET_HOURS[zone_name] * _SECONDS_PER_HOUR


def _extract_day_and_month(texts: pl.Series) -> pl.DataFrame:
    """Return the text, and the numbers `first` and `second`, of the dates that end in the year."""
    dates = texts.filter(texts.str.contains(_DAY_MONTH_YEAR))
    parts = dates.str.extract_groups(_DAY_MONTH_YEAR).struct.unnest()
    return parts.select(pl.col("first", "second").cast(pl.Int32, strict=False), text=dates)


def _infer_date_order(column: Iterable[pl.Series]) -> DateOrder:
    """Return the order that the dates with a day above 12 agree on."""
    dates = pl.concat(
        _extract_day_and_month(texts).unique(["first", "second"], maintain_order=True)
        for texts in column
    )
    is_first_month = dates["first"] <= _MONTHS_PER_YEAR
    is_second_month = dates["second"] <= _MONTHS_PER_YEAR
    has_day_first = (~is_first_month & is_second_month).any()
    has_month_first = (is_first_month & ~is_second_month).any()
    if has_day_first != has_month_first:
        return "day" if has_day_first else "month"
    if has_day_first:
        cause = "some dates start with the day and some with the month"
    else:
        example = dates.filter(pl.col("first") != pl.col("second"))["text"][0]
        cause = f"{example} could start with the day or the month"
    raise InputError(f"{cause}. Pass --date-order day or --date-order month")
