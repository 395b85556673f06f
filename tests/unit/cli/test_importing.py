import json
import stat
from contextlib import closing
from pathlib import Path

import pytest

from armlane.errors import InputError
from armlane.settings import Settings
from armlane.storage.sql.database import Database
from armlane.storage.sql.import_repository import ImportRepository
from armlane.storage.sql.item_repository import ItemRepository
from armlane.storage.sql.user_repository import UserRepository

DATA_DIRECTORY = Path("armlane-data")
RATINGS = [("user", "item", "rating"), ("007", "a", 5), ("7", "a", 3), ("=7", "b", "")]


def find_item(item_id):
    with closing(Database.open_existing(Settings())) as database:
        [item] = ItemRepository(database).find_items([item_id])
    return item


def test_json_has_the_counts(run_command, write_table):
    output = run_command("import", write_table(RATINGS), "--json")

    assert json.loads(output.out) == {"rows": 2, "users": 2, "items": 1, "rejected": 1}


def test_notes_describe_the_columns_threshold_and_rejections(run_command, write_table):
    output = run_command("import", write_table(RATINGS))

    assert output.out == "Imported 2 rows, of 2 users and 1 items.\n"
    assert output.err.splitlines() == [
        f"Installation: {DATA_DIRECTORY.resolve() / 'armlane.db'} (new)",
        "Reading utf-8 text, separated by ',': "
        "user from 'user', item from 'item', value from 'rating'.",
        "1 rejected for no value, first on line 4",
        "The rejected rows are listed in armlane-data/rejected/ratings.csv.csv",
        "A hit is 4 or more.",
        "Events: rating 2. Hits: 1.",
        "To undo this import, run `armlane imports --undo 1`.",
    ]


def test_rejects_file_in_the_data_directory_has_only_the_faulty_cell(run_command, write_table):
    run_command("import", write_table([*RATINGS[:2], ("ada", "b", "five")]))

    lines = (DATA_DIRECTORY / "rejected" / "ratings.csv.csv").read_text().splitlines()
    assert lines == ["line,reason,user,item,rating", "3,a value that is not a number,,,five"]


def test_named_rejects_file_has_the_line_reason_and_escaped_cells(run_command, write_table):
    run_command("import", write_table(RATINGS), "--rejects", "rejects.csv")

    lines = Path("rejects.csv").read_text().splitlines()
    assert lines == ["line,reason,user,item,rating", "4,no value,'=7,b,"]


def test_no_rejects_file_is_created_without_rejected_rows(run_command, write_table):
    run_command("import", write_table(RATINGS[:3]), "--rejects", "rejects.csv")

    assert not Path("rejects.csv").exists()


def test_data_directory_is_private_when_the_rejects_file_creates_it(run_command, write_table):
    run_command("import", write_table([("item_id", "title"), ("", "No id"), ("1", "Lamp")]))

    assert stat.S_IMODE(DATA_DIRECTORY.stat().st_mode) == 0o700


def test_rejects_path_cannot_be_the_input_file(run_command, write_table):
    path = write_table(RATINGS)

    with pytest.raises(InputError, match=r"--rejects is .* the input file"):
        run_command("import", path, "--rejects", path.resolve())


def test_dry_run_previews_the_parsed_rows(run_command, write_table):
    path = write_table([("Customer", "SKU", "Date"), ("007", "NA", "25.10.2020")])

    output = run_command("import", path, "--dry-run")

    assert json.loads(output.err.splitlines()[2]) == {
        "user_id": "007",
        "item_id": "NA",
        "type": "click",
        "occurred_at": "2020-10-25T00:00:00+00:00",
    }
    assert output.out == "Would import 1 rows, of 1 users and 1 items.\n"


@pytest.mark.parametrize("rows", [RATINGS, [("sku", "title"), ("", "No id"), ("a", "Lamp")]])
def test_dry_run_writes_nothing(run_command, write_table, rows):
    run_command("import", write_table(rows), "--dry-run")

    assert not DATA_DIRECTORY.exists()


def test_dry_run_writes_a_named_rejects_file(run_command, write_table):
    run_command("import", write_table(RATINGS), "--dry-run", "--rejects", "out/rejects.csv")

    assert len(Path("out/rejects.csv").read_text().splitlines()) == 2


def test_catalogue_is_recognised_and_stored(run_command, write_table):
    path = write_table([("sku", "title", "Price"), ("a", "Lamp", 9)])

    output = run_command("import", path, "--json")

    assert json.loads(output.out) == {"rows": 1, "users": 0, "items": 1, "rejected": 0}
    assert find_item("a").title == "Lamp"
    assert find_item("a").properties == {"Price": 9}


def test_catalogue_options_choose_the_columns(run_command, write_table):
    path = write_table([("sku", "Titel", "Art", "Preis", "Lager"), ("a", "Lampe", "x|y", 9, 3)])

    options = ["--title-column", "Titel", "--categories-column", "Art", "--properties", "Preis"]
    run_command("import", path, *options)

    item = find_item("a")
    assert (item.title, item.categories, item.properties) == ("Lampe", ["x", "y"], {"Preis": "9"})


def test_omitted_properties_are_explained(run_command, write_table):
    path = write_table([("sku", "title", "Email"), ("a", "Lamp", "ada@x.example")])

    output = run_command("import", path, "--catalogue")

    assert "No properties are imported: column 'Email'" in output.err
    assert find_item("a").properties == {}


def list_grades():
    with closing(Database.open_existing(Settings())) as database:
        return {event.user_id: event.grade for event in ImportRepository(database).stream_events()}


def test_low_ratings_are_misses_on_the_scale_of_the_installation(run_command, write_table):
    run_command("import", write_table(RATINGS[:2]))
    run_command("import", write_table([RATINGS[0], ("bob", "a", 1)]))

    assert list_grades() == {"007": 2, "bob": -2}


def test_ones_without_a_heading_need_a_threshold_after_five_star_ratings(run_command, write_table):
    run_command("import", write_table(RATINGS[:2]))

    with pytest.raises(InputError, match="--hit-threshold"):
        run_command("import", write_table([(1, 2, 1)]))


def test_file_without_hits_is_refused_unless_forced(run_command, write_table):
    path = write_table(RATINGS[:2])

    with pytest.raises(InputError, match="no hits: no value reaches 9"):
        run_command("import", path, "--hit-threshold", 9)
    assert list_grades() == {}
    run_command("import", path, "--hit-threshold", 9, "--force")
    assert list_grades() == {"007": -3}


def test_undone_import_is_listed_and_its_events_are_gone(run_command, write_table):
    run_command("import", write_table(RATINGS[:2]))
    run_command("import", write_table(RATINGS[:3]))

    run_command("imports", "--undo", 2)

    imports = json.loads(run_command("imports", "--json").out)
    assert [(each["status"], each["rows"]) for each in imports] == [("complete", 1), ("undone", 2)]
    assert list_grades() == {"007": 2}


def test_rows_from_before_an_erasure_are_skipped_and_counted(run_command, write_table):
    path = write_table(RATINGS[:3])
    run_command("import", path)
    with closing(Database.open(Settings())) as database:
        UserRepository(database).erase_users(["7"], erased_at=1e9)

    output = run_command("import", path, "--json")

    assert json.loads(output.out) == {"rows": 1, "users": 1, "items": 1, "rejected": 1}
    assert list_grades() == {"007": 2}


def test_replacement_clears_what_the_feed_lacks(run_command, write_table):
    header = ("sku", "title", "category", "sale_price")
    run_command("import", write_table([header, ("a", "Lamp", "home", 9), ("b", "Rug", "home", 5)]))

    run_command("import", write_table([header, ("a", "Lamp", "", "")]), "--replace")

    with closing(Database.open_existing(Settings())) as database:
        [item] = ItemRepository(database).find_items(["a", "b"])
    assert (item.item_id, item.categories, item.properties) == ("a", [], {})


def test_replacement_that_deletes_most_items_is_refused(run_command, write_table):
    rows = [("sku", "title"), ("a", "Lamp"), ("b", "Rug"), ("c", "Vase")]
    run_command("import", write_table(rows))

    with pytest.raises(InputError, match=r"2 of the 3 .*--force"):
        run_command("import", write_table(rows[:2]), "--replace")
