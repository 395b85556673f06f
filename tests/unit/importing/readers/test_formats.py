import bz2
import gzip
import io
from decimal import Decimal
from uuid import UUID
from zipfile import ZipFile

import polars as pl
import pytest

from armlane.errors import InputError
from armlane.importing.options import ImportOptions
from armlane.importing.readers import open_table
from armlane.importing.readers.base import TableRow

CSV = b"user,item\n007,17850\n"
RECORD = '{"user": "007", "item": 17850.0}'
USER_UUID = UUID("8f14e45f-ceea-467f-9575-3c0a1b2c3d4e")
SPREADSHEET_TYPE = "application/vnd.oasis.opendocument.spreadsheet"


def create_zip(members):
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def create_workbook(**sheets):
    """Return an OpenDocument workbook, given the comma-separated lines of each sheet."""
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    tables = ""
    for name, lines in sheets.items():
        rows = ("".join(map(cell.format, line.split(","))) for line in lines.split())
        tables += f'<table:table table:name="{name}">'
        tables += "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        tables += "</table:table>"
    members = {"mimetype": SPREADSHEET_TYPE, "META-INF/manifest.xml": "<m/>", "content.xml": tables}
    return create_zip(members)


@pytest.fixture
def read_sample(write_file):
    def read_content(content, name, **options):
        path = write_file(content, name)
        return open_table(
            path, ImportOptions(**options), lambda cells: "user" in cells, is_flattened=True
        ).sample

    return read_content


FILES = {
    "table.csv.GZ": gzip.compress(CSV.decode().encode("utf-16")),
    "table.csv.bz2": bz2.compress(CSV),
    "table.zip": create_zip({"a/t.csv": CSV, "__MACOSX/._t.csv": "", "README.txt": ""}),
    "lines.json": f"\n{RECORD}\n\n",
    "array.json": f"[\n{RECORD}\n]",
    "envelope.json": f'{{"count": 1,\n"data": [{RECORD}]}}',
    "table.ods": create_workbook(Notes="generated", Data=CSV.decode()),
}


@pytest.mark.parametrize("name", FILES)
def test_format_yields_the_same_cells(read_sample, name):
    rows = read_sample(FILES[name], name)

    assert [row.cells for row in rows] == [["user", "item"], ["007", "17850"]]


REFUSED_FILES = {
    "two.zip": (create_zip({"a.csv": CSV, "b.csv": CSV}), "expected one table"),
    "two.ods": (create_workbook(A="user,item", B="user,item"), r"\['A', 'B'\].*--sheet"),
    "truncated.gz": (gzip.compress(CSV * 1000)[:-20], "cannot be read"),
    "broken.jsonl": ('{"id": 1}\n\n[1]\n', "line 3: expected one complete JSON object"),
    "wide.jsonl": ("".join(f'{{"f{index}": 1}}\n' for index in range(1001)), "1,001 distinct"),
}


@pytest.mark.parametrize("name", REFUSED_FILES)
def test_unusable_file_is_refused_with_its_cause(read_sample, name):
    content, message = REFUSED_FILES[name]

    with pytest.raises(InputError, match=message):
        read_sample(content, name)


def test_undecodable_bytes_are_refused_with_the_option_to_use(read_sample):
    with pytest.raises(InputError, match=r"is not utf-8 text.*--encoding"):
        read_sample("é,a\n".encode("cp1252"), "table.csv", encoding="utf-8")


def test_header_includes_a_field_that_first_occurs_beyond_the_sample(read_sample):
    rows = read_sample('{"user": 1}\n' * 500 + '{"rating": 5, "user": 2}', "table.jsonl")

    assert rows[:2] == [TableRow(0, ["user", "rating"]), TableRow(1, ["1", ""])]


def test_json_values_are_formatted_as_cells(read_sample):
    line = '{"a": 1180591620717411303424, "b": NaN, "c": true, "d": ["x", "y"], "e": {"f": 4.5}}'

    header, row = read_sample(line, "table.jsonl")

    assert header.cells == ["a", "b", "c", "d", "e.f"]
    assert row.cells == ["1180591620717411303424", "", "true", "x|y", "4.5"]


def test_parquet_values_are_formatted_by_type(read_sample):
    columns = {
        "4006381333931": pl.Series([4006381333931.0]),
        "3.7": pl.Series([3.7], dtype=pl.Float32),
        "17850": pl.Series([Decimal("17850.000000000")]),
        "home|light": pl.Series([["home", "light"]]),
        str(USER_UUID): pl.Series([USER_UUID.bytes]),
        "ff": pl.Series([b"\xff"]),
    }
    content = io.BytesIO()
    pl.DataFrame(columns).write_parquet(content)

    header, row = read_sample(content.getvalue(), "table.parquet")

    assert row.cells == header.cells
