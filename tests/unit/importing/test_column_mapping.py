import pytest

from armlane.errors import InputError
from armlane.importing.column_mapping import ColumnMapping, HeaderMatcher
from armlane.importing.options import ColumnRole
from armlane.importing.readers.base import TableRow
from armlane.importing.vocabulary import CATALOGUE_HEADINGS


def map_header(header, column_options=None):
    matcher = HeaderMatcher(
        rules=CATALOGUE_HEADINGS,
        required_roles=[[ColumnRole.ITEM]],
        column_options=column_options or {},
    )
    return matcher.map_columns([TableRow(1, header), TableRow(2, ["x"] * len(header))])


@pytest.mark.parametrize("heading", ["item_id", "Item ID", "ITEM-ID", "itemId", "data.item.id"])
def test_matching_ignores_case_punctuation_and_nesting(heading):
    assert map_header(["x", heading]).indices == {ColumnRole.ITEM: 1}


def test_heading_that_ends_in_id_is_preferred():
    assert map_header(["Customer", "Customer ID", "sku"]).indices[ColumnRole.USER] == 1


def test_earlier_rule_is_preferred():
    assert map_header(["Description", "Name", "sku"]).indices[ColumnRole.TITLE] == 1


def test_column_option_replaces_the_rules():
    mapping = map_header(["sku", "Artikel"], {ColumnRole.ITEM: "artikel"})

    assert mapping.indices == {ColumnRole.ITEM: 1}


def test_column_number_does_not_match_a_data_cell():
    assert map_header(["1", "2"], {ColumnRole.ITEM: "2"}) is None


def test_none_option_leaves_the_role_unmapped():
    assert map_header(["sku", "title"], {ColumnRole.TITLE: "none"}).indices == {ColumnRole.ITEM: 0}


def test_option_that_names_no_heading_is_refused():
    with pytest.raises(InputError, match=r"--title-column is 'Titel'; expected .*'sku', 'name'"):
        map_header(["sku", "name"], {ColumnRole.TITLE: "Titel"})


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (["note", "sku"], "item from 'sku'; other columns: 'note'"),
        ([], "item from column 2; other columns: column 1"),
    ],
)
def test_description_names_mapped_and_unmapped_columns(header, expected):
    mapping = ColumnMapping(indices={ColumnRole.ITEM: 1}, column_count=2, header=header)

    assert mapping.describe_columns() == expected
