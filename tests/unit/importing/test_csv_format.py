import io
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from armlane.importing.csv_format import format_timestamps, unescape_formulas, write_rows


def write_cells(*cells):
    output = io.BytesIO()
    write_rows(pl.DataFrame([cells], orient="row"), output)
    return output.getvalue().decode()


@pytest.mark.parametrize("text", ["=1", "+1", "-1", "@a", "\t=1", "'=1"])
def test_formula_gets_an_apostrophe_that_can_be_removed(text):
    assert write_cells(text) == f"'{text}\r\n"
    assert pl.select(unescape_formulas(pl.lit(f"'{text}"))).item() == text


def test_numbers_and_plain_text_are_unchanged():
    assert write_cells(-1, None, "a=b", "'a") == "-1,,a=b,'a\r\n"


def test_unknown_timestamp_is_null():
    assert pl.select(format_timestamps(pl.lit(0.0))).item() is None


def test_timestamps_are_formatted_as_datetime_formats_them():
    seconds = [-0.25, 1e9, *np.random.default_rng(0).uniform(1e9, 2e9, 200).tolist()]

    texts = pl.select(format_timestamps(pl.lit(pl.Series(seconds)))).to_series().to_list()

    assert texts == [datetime.fromtimestamp(each, UTC).isoformat() for each in seconds]
