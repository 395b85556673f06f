import gzip
from datetime import UTC, datetime

import orjson
import polars as pl
import pytest

from armlane.errors import InputError
from armlane.importing.interactions import InteractionFile
from armlane.importing.options import ColumnRole, ImportOptions
from armlane.importing.rejections import RejectionReason
from tests.harness.data import ImportedInteraction

OCTOBER_25 = 1603596660  # 2020-10-25 03:31 UTC
OCTOBER_5 = 1601868660  # 2020-10-05 03:31 UTC
HEADER = "user_id,item_id,rating,timestamp\n"
BODY = f"007,NA,4.5,{OCTOBER_25}\n7,1e3,2,{OCTOBER_5}\né,x9,5,{OCTOBER_5}\n"
EXPECTED_ROWS = [
    ImportedInteraction(user_id="007", item_id="NA", occurred_at=OCTOBER_25, value=4.5),
    ImportedInteraction(user_id="7", item_id="1e3", occurred_at=OCTOBER_5, value=2),
    ImportedInteraction(user_id="é", item_id="x9", occurred_at=OCTOBER_5, value=5),
]
RECORDS = [
    {
        "userId": row.user_id,
        "sku": row.item_id,
        "rating": row.value,
        "time": datetime.fromtimestamp(row.occurred_at, UTC),
    }
    for row in EXPECTED_ROWS
]


@pytest.fixture
def open_file(write_file):
    def open_content(content, name="ratings.csv", **options):
        return InteractionFile(write_file(content, name), ImportOptions(**options))

    return open_content


def read_rows(file):
    frame = pl.concat(file.read_frames()).with_columns(pl.col("value").fill_null(1))
    return [ImportedInteraction._make(row) for row in frame[ImportedInteraction._fields].rows()]


def read_id_pairs(file):
    return [(row.user_id, row.item_id) for row in read_rows(file)]


def read_hit_threshold(file):
    read_rows(file)
    return file.get_hit_threshold()


def count_rejections(file):
    summaries = file.reader.rejections.summaries
    return {reason: summary.row_count for reason, summary in summaries.items()}


def replace_times(october_25, october_5):
    return HEADER + BODY.replace(str(OCTOBER_25), october_25).replace(str(OCTOBER_5), october_5)


EQUIVALENT_TABLES = {
    "no header": BODY,
    "header": HEADER + BODY,
    "utf-8 with byte-order mark": "\ufeff" + HEADER + BODY,
    "utf-16": (HEADER + BODY).replace(",", "\t").encode("utf-16"),
    "windows-1252": (HEADER + BODY).encode("cp1252"),
    "quoted cells": HEADER + "".join(f'"{line}"\n'.replace(",", '","') for line in BODY.split()),
    "typed headings": "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
    "long unused cell": (HEADER + BODY)
    .replace("\n", f",{'x' * 200_000}\n")
    .replace("x" * 200_000, "note", 1),
    "headings with units": "User,Item,Rating (1-5),Time [s]\n" + BODY,
    "tabs": BODY.replace(",", "\t"),
    "double colons": BODY.replace(",", "::"),
    "spaces": BODY.replace(",", " "),
    "space after comma": BODY.replace(",", ", "),
    "decimal commas": BODY.replace(",", ";").replace(".", ","),
    "trailing empty cells": BODY.replace("\n", ",,\n"),
    "crlf": (HEADER + BODY).replace("\n", "\r\n"),
    "cr": (HEADER + BODY).replace("\n", "\r"),
    "empty rows": (HEADER + BODY).replace("\n", "\n\n,,,\n"),
    "title": "Ratings, October 2020\n\n" + HEADER + BODY,
    "excel delimiter line": "sep=;\n" + (HEADER + BODY).replace(",", ";"),
    "shop headings": "Customer ID,SKU,Stars,Created At\n" + BODY,
    "movielens headings": "userId,movieId,rating,timestamp\n" + BODY,
    "repeated header": HEADER + BODY.replace("\n7", f"\n{HEADER}7"),
    "compact dates": replace_times("20201025033100", "202010050331"),
    "serial dates": replace_times("44129.146527778", "44109.146527778"),
    "iso 8601": replace_times("2020-10-25T05:31:00+02:00", "2020-10-05 03:31"),
    "day first": replace_times("25-10-2020 03:31", "05-10-2020 03:31"),
    "month first": replace_times("10/25/2020 3:31 AM", "10/5/20 3:31 AM"),
    "written dates": replace_times("25 Oct 2020 03:31", "2020/10/05 03:31"),
    "unix fractions of a second": replace_times(f"{OCTOBER_25}000", f"{OCTOBER_5}000000"),
}


@pytest.mark.parametrize("variant", EQUIVALENT_TABLES)
def test_equivalent_tables_yield_the_same_rows(open_file, variant):
    file = open_file(EQUIVALENT_TABLES[variant])

    assert read_rows(file) == EXPECTED_ROWS
    assert count_rejections(file) == {}
    assert file.get_hit_threshold() == 4


def test_gzip_is_decompressed(open_file):
    file = open_file(gzip.compress(BODY.encode()), "ratings.csv.gz")

    assert read_rows(file) == EXPECTED_ROWS


def test_encoding_option_is_used(open_file):
    file = open_file(BODY.encode("cp1252"), encoding="cp1252")

    assert read_rows(file) == EXPECTED_ROWS


def test_json_lines_yield_the_same_rows(open_file):
    lines = b"\n\n".join(orjson.dumps(record) for record in RECORDS)
    file = open_file(gzip.compress(lines), "events.jsonl.gz")

    assert read_rows(file) == EXPECTED_ROWS


def test_parquet_yields_the_same_rows(tmp_path):
    path = tmp_path / "events.parquet"
    pl.DataFrame(RECORDS, strict=False).write_parquet(path)

    assert read_rows(InteractionFile(path, ImportOptions())) == EXPECTED_ROWS


def test_columns_are_found_by_heading_in_any_order(open_file):
    file = open_file("note,score,item,user\nhi,3,x,ada\n")

    assert read_rows(file) == [ImportedInteraction("ada", "x", occurred_at=0, value=3)]


def test_column_options_take_headings(open_file):
    columns = {ColumnRole.USER: "Leser", ColumnRole.ITEM: "buch", ColumnRole.VALUE: "none"}
    file = open_file("Buch,Leser,Preis\nx,ada,9\n", columns=columns)

    assert read_rows(file) == [ImportedInteraction("ada", "x", occurred_at=0, value=1)]


def test_column_options_take_numbers(open_file):
    file = open_file("x,ada,3\n", columns={ColumnRole.USER: "2", ColumnRole.ITEM: "1"})

    assert read_rows(file) == [ImportedInteraction("ada", "x", occurred_at=0, value=3)]


def test_third_column_of_unix_times_is_the_time(open_file):
    file = open_file(f"1,2,{OCTOBER_5}\n")

    assert read_rows(file) == [ImportedInteraction("1", "2", occurred_at=OCTOBER_5, value=1)]


def test_float_suffix_is_removed_only_from_a_column_where_every_id_has_it(open_file):
    file = open_file("user,item\n17850.0,1.0\n,2\n13047.0,1.5\n")

    assert read_id_pairs(file) == [("17850", "1.0"), ("13047", "1.5")]


def test_date_beyond_the_sample_decides_the_date_order(open_file):
    file = open_file("user,item,date\n" + "1,2,05-10-2020 03:31\n" * 500 + "1,2,25-10-2020 03:31\n")

    assert read_rows(file)[0].occurred_at == OCTOBER_5


def test_date_order_option_is_used(open_file):
    file = open_file("user,item,date\n1,2,05-10-2020 03:31\n", date_order="day")

    assert read_rows(file)[0].occurred_at == OCTOBER_5


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (",x,5,1", RejectionReason.MISSING_USER),
        ("1,,5,1", RejectionReason.MISSING_ITEM),
        ("u" * 257 + ",x,5,1", RejectionReason.INVALID_USER),
        ("1,x\0,5,1", RejectionReason.INVALID_ITEM),
        ("1,4.00638E+12,5,1", RejectionReason.ROUNDED_ID),
        ("1,x", RejectionReason.MISSING_VALUE),
        ("1,x,NaN,1", RejectionReason.INVALID_VALUE),
        ("1,x,5,soon", RejectionReason.INVALID_TIME),
        ("1,x,4,5,1", RejectionReason.TOO_MANY_CELLS),
    ],
)
def test_unusable_row_is_rejected_and_the_others_are_kept(open_file, line, reason):
    file = open_file(f"{HEADER}{line}\n{BODY}")

    assert read_rows(file) == EXPECTED_ROWS
    assert count_rejections(file) == {reason: 1}


@pytest.mark.parametrize(
    ("content", "option", "expected"),
    [
        ("1,2,1\n1,3,5\n", None, 4),
        ("1,2,0\n1,3,1\n", None, 1),
        ("1,2,1\n1,3,10\n", 7, 7),
        ("1,2\n", None, None),
        ("1,2\n", 3, None),
        ("user,item,Quantity\n1,2,48\n", None, None),
        ("user,item,Quantity\n1,2,48\n", 10, 10),
    ],
)
def test_hit_threshold_follows_the_values_and_the_option(open_file, content, option, expected):
    assert read_hit_threshold(open_file(content, hit_threshold=option)) == expected


def test_hit_threshold_considers_every_batch(open_file, small_blocks):
    file = open_file("1,2,5\n" + "1,2,1\n" * 5)

    assert read_hit_threshold(file) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "No table"),
        ("1,2024-04-01T10:50:09Z,314,0\n", "--item-column 3 --time-column 2 --value-column none"),
        ("1,2,2520377,buy,1710000000\n", "--event-column 4 --value-column none"),
        ("1,1710000000,314\n", "column 2 could hold items or times"),
        ("one\ntwo\n", "No table"),
        (HEADER, "no usable rows"),
        (HEADER + ",x,5,1\n", "no usable rows; 1 rejected for no user, first on line 2"),
        ("1,2,10\n1,3,1\n", "from 1 to 10.*--hit-threshold"),
        ("user,item,weight\n1,2,5\n1,3,1\n", "--hit-threshold"),
        ("Buch,Leser,Note\n1,2,5\n", "--user-column"),
        ("user,Artikel\nada,lamp\n", "has no item column"),
        ("user,item,Bewertung\n1,2,5\n", "--value-column 'Bewertung'"),
        ("user,item,rating,stars\n1,2,5,3\n", "--value-column 'rating' or --value-column 'stars'"),
        ("1,2,3,4,5\n", "5 columns and no header"),
        ("user,item,date\n1,2,05-10-2020 03:31\n", "05-10-2020 03:31 could start"),
        ("user;item;value\n1;2;1,000\n", "decimals or thousands"),
    ],
)
def test_ambiguous_or_empty_file_is_refused_with_its_cause(open_file, content, message):
    with pytest.raises(InputError, match=message):
        read_hit_threshold(open_file(content))


def test_column_number_out_of_range_is_refused(open_file):
    with pytest.raises(InputError, match="--time-column is '4'; expected a number from 1 to 3"):
        open_file("1,2,5\n", columns={ColumnRole.TIME: "4"})


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.jsonl", "not valid JSON"), ("a.parquet", "Parquet"), ("a.xlsx", "workbook")],
)
def test_content_that_does_not_match_the_extension_is_refused(open_file, name, message):
    with pytest.raises(InputError, match=message):
        open_file(BODY, name)


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no file at .*absent\.csv"):
        InteractionFile(tmp_path / "absent.csv", ImportOptions())
