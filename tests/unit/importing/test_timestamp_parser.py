import polars as pl
import pytest

from armlane.errors import InputError
from armlane.importing.timestamp_parser import TimestampParser

OCTOBER_5 = 1601856000  # 2020-10-05 00:00 UTC
MAY_10 = 1589068800  # 2020-05-10 00:00 UTC


def parse_first_cell(column, date_order=None):
    texts = pl.Series(column, dtype=pl.String)
    return TimestampParser(date_order, lambda: [texts]).parse_timestamps(texts)[0]


@pytest.mark.parametrize(
    "text",
    [
        "1601856000",
        "1601856000000000000",
        "20201005",
        "44109",
        "2020-10-05",
        "2020-10-04T19:00:00-05:00",
        "5 October 2020",
        "Mon Oct 05 2020 02:00:00 GMT+0200 (Central European Summer Time)",
        "2020-10-05 02:00 UTC+02:00",
        "2020-10-04 19:00:00 EST",
        "2020-10-05 01:00:00 CET",
        "2020-10-05 00:00:00 UTC",
    ],
)
def test_time_is_converted_to_unix_seconds(text):
    assert parse_first_cell([text]) == OCTOBER_5


def test_number_is_a_serial_date_only_if_the_whole_column_is():
    assert parse_first_cell(["44109", "12"]) == 44109


@pytest.mark.parametrize(
    ("other_date", "expected"), [("25/10/2020", OCTOBER_5), ("10/25/2020", MAY_10)]
)
def test_date_order_is_inferred_from_the_column(other_date, expected):
    assert parse_first_cell(["05/10/2020", other_date]) == expected


@pytest.mark.parametrize(("date_order", "expected"), [("day", OCTOBER_5), ("month", MAY_10)])
def test_date_order_option_resolves_an_ambiguous_date(date_order, expected):
    assert parse_first_cell(["05/10/2020"], date_order) == expected


def test_equal_day_and_month_need_no_date_order():
    assert parse_first_cell(["10/10/2020"]) == OCTOBER_5 + 5 * 86_400


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["05/10/2020"], "05/10/2020 could start"),
        (["25/10/2020", "10/25/2020"], "some dates start"),
    ],
)
def test_undecidable_date_order_is_refused(column, message):
    with pytest.raises(InputError, match=f"{message}.*--date-order"):
        parse_first_cell(column)


@pytest.mark.parametrize(
    "text",
    [
        "soon",
        "5 October",
        "1850-01-01",
        "1e30",
        "2020-10-05 03:00 IST",
        "2020-10-05T03:31:00+2500",
        "5 Oct 2020 3:31 +2500",
    ],
)
def test_invalid_time_is_null(text):
    assert parse_first_cell([text]) is None
