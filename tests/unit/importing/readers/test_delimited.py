import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armlane.errors import InputError
from armlane.importing.readers.base import TableRow
from armlane.importing.readers.delimited import DelimitedReader
from armlane.importing.readers.input_file import InputFile

HEADER = ["user", "item"]
IDS = st.text('ab7é ,;"|\n', min_size=1, max_size=6).filter(lambda text: text == text.strip())


def open_reader(path):
    return DelimitedReader(InputFile(path), is_header=lambda cells: cells == HEADER)


@settings(max_examples=30)
@given(
    rows=st.lists(st.lists(IDS, min_size=2, max_size=2), min_size=1, max_size=8),
    delimiter=st.sampled_from(",;\t|"),
)
def test_cells_round_trip_through_csv_writer(rows, delimiter):
    with TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([HEADER, *rows])

        assert [row.cells for row in open_reader(path).sample] == [HEADER, *rows]


def test_row_has_the_number_of_its_first_line(write_file):
    reader = open_reader(write_file('a,"b\nc"\n\n,\n d ,e\n'))

    assert reader.sample == [TableRow(1, ["a", "b\nc"]), TableRow(5, ["d", "e"])]


def test_semicolon_is_preferred_to_a_decimal_comma(write_file):
    assert open_reader(write_file("1;2;4,5\n1;3;3,5\n")).delimiter == ";"


def test_double_colon_format_has_no_quoting(write_file):
    reader = open_reader(write_file('1::"Heat::Crime\n'))

    assert reader.sample == [TableRow(1, ["1", '"Heat', "Crime"])]


def test_unmatched_quotation_mark_is_refused_with_its_line(write_file):
    reader = open_reader(write_file('user,item\n1,"2\n3,4\n'))

    with pytest.raises(InputError, match=r"line 2.*quotation mark"):
        list(reader.read_batches())


def test_quoted_cell_can_span_blocks(write_file, small_blocks):
    reader = open_reader(write_file('user,item\n1,"a\n""b"",\nc"\n2,d\n'))

    assert reader.sample[1:] == [TableRow(2, ["1", 'a\n"b",\nc']), TableRow(5, ["2", "d"])]


def test_only_unquoted_cells_are_trimmed(write_file):
    [batch] = open_reader(write_file('user,item\n a , "pad " \n')).read_batches()

    assert batch["cells"].to_list()[1] == ["a", "pad "]
