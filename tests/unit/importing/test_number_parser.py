import polars as pl
import pytest

from armlane.importing.number_parser import NumberParser


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["4", "4.5", ".5", "-1e2"], [4, 4.5, 0.5, -100]),
        (["4,5", "0,125", "1.234"], [4.5, 0.125, 1234]),
        (["1,234", "4.5", "1 234", "(3)"], [1234, 4.5, 1234, -3]),
        (["NaN", "inf", "1_000", "five"], [None] * 4),
    ],
)
def test_numbers_follow_the_convention_of_their_column(texts, expected):
    assert NumberParser(texts).parse_numbers(pl.Series(texts)).to_list() == expected


@pytest.mark.parametrize("text", ["1234.50 USD", "$1,234.50", "1.234,50 €", "CHF 1'234.50"])
def test_amount_can_have_a_currency(text):
    assert NumberParser([text]).parse_amounts(pl.Series([text])).item() == 1234.5


def test_other_columns_decide_the_separator_of_a_column_without_decimals():
    parser = NumberParser(["1.200"], related_cells=["8,50"])

    assert parser.parse_numbers(pl.Series(["1.200"])).item() == 1200
