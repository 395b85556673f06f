import random
from contextlib import closing

import pytest
import sqlalchemy as sa

from armlane.errors import InputError
from armlane.settings import Settings
from armlane.storage.sql import schema
from armlane.storage.sql.database import Database
from armlane.storage.sql.import_writer import ImportWriter
from armlane.storage.sql.imported_users import delete_imported_history, move_imported_history
from tests.harness.data import ImportedInteraction
from tests.harness.imports import import_rows, pack_rows
from tests.harness.postgres_faults import run_pgbouncer

RATINGS = [
    ImportedInteraction(user_id="007", item_id="a", occurred_at=1, value=3),
    ImportedInteraction(user_id="007", item_id="a", occurred_at=2, value=5),
    ImportedInteraction(user_id="7", item_id="a", occurred_at=0, value=4),
]


def list_rows(imports):
    return [
        ImportedInteraction(event.user_id, event.item_id, event.occurred_at, event.value)
        for event in imports.stream_events()
    ]


def count_stored_events(database):
    with database.connect() as connection:
        return sum(connection.scalars(sa.select(schema.imported_interactions.c.event_count)))


def test_history_is_independent_of_order_split_and_repetition(database, imports):
    import_rows(database, RATINGS, 4)
    expected_events = list(imports.stream_events())
    import_rows(database, RATINGS[1:], 4)
    import_rows(database, RATINGS[:1], 4)
    assert len(expected_events) == 3
    assert list(imports.stream_events()) == expected_events


def test_user_events_are_arrays_in_time_order(database, imports):
    import_rows(database, RATINGS, 4)
    [batch] = imports.stream_user_events(["007"])
    assert (batch.user_ids, batch.item_ids) == (["007"], ["a"])
    assert batch.events.grades.tolist() == [0, 2]


def test_repeated_import_replaces_the_threshold_until_it_is_undone(database, imports):
    import_rows(database, RATINGS[:1], 4)
    import_rows(database, RATINGS[:1], 3)
    assert [event.grade for event in imports.stream_events()] == [1]
    ImportWriter(database).undo_import(2)
    assert [event.grade for event in imports.stream_events()] == [0]


def test_changed_users_are_those_of_later_and_undone_imports(database, imports):
    import_rows(database, RATINGS[:2], 4)
    import_rows(database, RATINGS[2:], 4)
    assert imports.list_imported_users(after_import_id=1) == ["7"]
    version = imports.get_latest_import_id()
    ImportWriter(database).undo_import(1)
    assert imports.get_latest_import_id() > version
    assert imports.list_imported_users(version) == ["007"]


@pytest.mark.parametrize("undo_index", [0, -1], ids=["oldest first", "newest first"])
def test_undo_leaves_the_events_of_the_other_imports(database, imports, undo_index):
    rng = random.Random(0)
    rows = [ImportedInteraction(user, item, 1, 5) for user in "uv" for item in "abcd"]
    files = [(import_id, rng.sample(rows, 5)) for import_id in range(1, 6)]
    for _, file_rows in files:
        import_rows(database, file_rows, 4)
    while files:
        import_id, _ = files.pop(undo_index)
        ImportWriter(database).undo_import(import_id)
        assert list_rows(imports) == sorted({row for _, file_rows in files for row in file_rows})


def test_nightly_import_stores_at_most_two_copies(database):
    for _ in range(4):
        import_rows(database, RATINGS, 4)
    assert count_stored_events(database) == 2 * len(RATINGS)


@pytest.mark.parametrize(("import_id", "message"), [(1, "is undone"), (2, "does not exist")])
def test_only_a_complete_import_can_be_undone(database, import_id, message):
    import_rows(database, RATINGS, 4)
    ImportWriter(database).undo_import(1)
    with pytest.raises(InputError, match=message):
        ImportWriter(database).undo_import(import_id)


def test_import_is_invisible_while_pending_and_leaves_nothing_if_it_fails(database, imports):
    def fail_after_last_row():
        assert (count_stored_events(database), list_rows(imports)) == (3, [])
        raise InputError("interrupted")

    with pytest.raises(InputError):
        ImportWriter(database).store_import("a.csv", pack_rows(RATINGS, 4), 4, fail_after_last_row)
    assert (count_stored_events(database), imports.list_imports()) == (0, [])


def test_only_rows_from_before_an_erasure_are_skipped(database, imports, users):
    users.erase_users(["007"], erased_at=1e9)
    later_row = RATINGS[0]._replace(occurred_at=32e9)
    result = import_rows(database, [*RATINGS, later_row], 4)
    assert result.erased_count == 2
    assert list_rows(imports) == [later_row, RATINGS[2]]


def test_moved_history_joins_that_of_its_user(database, imports):
    import_rows(database, RATINGS, 4)
    version = imports.get_latest_import_id()
    with database.begin_write() as connection:
        assert move_imported_history(connection, "007", "7") == 2
    assert list_rows(imports) == sorted(row._replace(user_id="7") for row in RATINGS)
    assert imports.list_imported_users(version) == ["7"]


def test_imports_work_through_pgbouncer(postgres):
    with (
        run_pgbouncer(postgres.create_database()) as pooled_url,
        closing(Database.open(Settings(database_url=pooled_url))) as database,
    ):
        for _ in range(3):
            import_rows(database, RATINGS, 4)
        assert ImportWriter(database).undo_import(3).row_count == 3


def test_erasure_counts_an_event_of_several_imports_once(database):
    import_rows(database, RATINGS, 4)
    import_rows(database, RATINGS[:1], 4)
    with database.begin_write() as connection:
        assert delete_imported_history(connection, "007") == 2
