from collections import Counter
from contextlib import closing

import pytest
import sqlalchemy as sa

from armlane.data.events import AssignmentId
from armlane.data.id_index import hash_ids
from armlane.data.snapshot import Snapshot
from armlane.errors import InputError
from armlane.lifecycle.placement_config import Holdout
from armlane.settings import Settings
from armlane.storage.sql import schema, user_repository
from armlane.storage.sql.database import Database
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.sqlite_purge import purge_files
from armlane.storage.sql.user_erasure import RowCounts
from armlane.storage.sql.user_merge import Merge
from armlane.storage.sql.user_repository import UserRepository
from tests.harness.data import ImportedInteraction
from tests.harness.imports import import_rows
from tests.harness.plans import make_epoch
from tests.harness.records import make_event, make_impression

ERASED_AT = 100.0
SHARES = {"mf": 0.5, "ease": 0.5}
HOLDOUT = Holdout(share=0.1, first_epoch=1, follow_up_epochs=5)


@pytest.fixture
def users(users, epochs, metrics, events):
    """In epoch 1, ada got a list from mf and bob one from ease, and both clicked."""
    epochs.publish_epoch(make_epoch(1, shares=SHARES, holdout=HOLDOUT))
    for user_id, arm in [("ada", "mf"), ("bob", "ease")]:
        metrics.record_impressions([make_impression(f"for {user_id}", user_id=user_id, arm=arm)])
        events.append_events([make_event(f"by {user_id}", f"for {user_id}", user_id=user_id)])
    metrics.credit_hits(through=2)
    return users


def import_user(database, user_id):
    row = ImportedInteraction(user_id=user_id, item_id="a", occurred_at=0, value=1)
    import_rows(database, [row], hit_threshold=None)


def merge_users(users, visitor_id, user_id, **fields):
    return users.merge_visitor(Merge(visitor_id=visitor_id, user_id=user_id, **fields))


def dump_tables(database):
    with database.connect() as connection:
        return repr(
            [connection.execute(sa.select(table)).all() for table in schema.metadata.sorted_tables]
        )


def count_users_and_hits(metrics):
    """Return the totals of the hit metric, by arm."""
    statistics = {row.arm: row.metrics.get("hit") for row in metrics.list_counts("default")}
    return {arm: (statistics[arm].count, statistics[arm].sum) for arm in SHARES}


def test_erasure_leaves_user_in_no_table(users, database):
    import_user(database, "ada")
    import_user(database, "bob")
    assert users.erase_users(["ada"], ERASED_AT) == RowCounts(1, 1, 1)
    assert "ada'" not in dump_tables(database)
    assert "'bob'" in dump_tables(database)


def test_erasure_keeps_counts(users, metrics):
    expected_counts = metrics.list_counts("default")
    users.erase_users(["ada"], ERASED_AT)
    assert metrics.list_counts("default") == expected_counts


def test_tombstone_outlasts_the_erasure_in_the_log(users, events):
    users.erase_users(["ada"], ERASED_AT)
    assert events.get_changes(after=2).erased_user_hashes == hash_ids(["ada"]).tolist()
    users.delete_erasures(through=events.get_latest_sequence())
    assert events.get_changes(after=2).erased_user_hashes == []
    assert users.find_erasure_times(["ada", "bob"]) == {"ada": ERASED_AT}


def test_only_impressions_before_the_erasure_are_dropped(users):
    users.erase_users(["ada"], ERASED_AT)
    kept = [make_impression("1", user_id="bob"), make_impression("2", served_at=ERASED_AT + 1)]
    assert users.drop_erased_impressions([make_impression("3"), *kept]) == kept


def test_erasure_of_visitor_removes_it_as_an_assignment_id(users, events):
    merge_users(users, "ada", "account")
    users.erase_users(["ada"], ERASED_AT)
    assert events.get_changes(after=0).assignment_ids == [AssignmentId("account", "account")]


def test_erasure_without_remaining_copies_needs_no_vacuum(users, database):
    users.erase_users(["a user without records"], ERASED_AT)
    with database.connect() as connection:
        assert connection.scalars(sa.select(schema.tombstones.c.needs_vacuum)).all() == [False]


def test_erased_ids_are_in_no_sqlite_file(tmp_path, rng):
    """With this many rows, page splits leave copies that `secure_delete` misses."""
    user_ids = [f"user-{number:04}-{rng.bytes(6).hex()}" for number in range(600)]
    with closing(Database.open(Settings(data_dir=tmp_path))) as database:
        for batch_index in range(10):
            EventRepository(database).append_events(
                [
                    make_event(f"{batch_index}", user_id=str(each))
                    for each in rng.permutation(user_ids)
                ]
            )
        users = UserRepository(database)
        users.erase_users(user_ids[::6], ERASED_AT)
        purge_files(database)
        content = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert [user_id for user_id in user_ids[::6] if user_id.encode() in content] == []
    assert user_ids[1].encode() in content


def test_merge_appends_visitor_events_under_user_id(users, events):
    assert merge_users(users, "ada", "account").event_count == 1
    assert events.get_changes(after=2).erased_user_hashes == hash_ids(["ada"]).tolist()
    assert [event.user_id for event in events.stream_events()] == ["bob", "account"]
    assert users.find_erasure_times(["ada"]) == {}


def test_visitors_older_rating_does_not_override_the_users(users, events):
    newer = make_event("newer", user_id="account", type="rating", grade=-2.0, occurred_at=2e9)
    older = newer._replace(event_id="older", user_id="visitor", grade=2.0, occurred_at=1e9)
    events.append_events([older, newer])
    merge_users(users, "visitor", "account")
    chunks = events.stream_interactions(after=2, through=events.get_latest_sequence())
    assert Snapshot.empty().extend(chunks).interactions.entries.grades.tolist() == [-2.0]


def test_retry_of_visitor_event_after_merge_is_a_duplicate(users, events):
    merge_users(users, "ada", "account")
    assert events.append_events([make_event("by ada")]).is_new == [False]


def test_merge_of_visitor_without_records_moves_nothing(users):
    assert merge_users(users, "unknown", "account") == RowCounts(0, 0, 0)


def test_new_user_inherits_the_visitors_assignment(users, events):
    merge_users(users, "ada", "account")
    assert events.get_changes(after=2).assignment_ids == [AssignmentId("account", "ada")]


def test_later_visitor_inherits_the_users_assignment(users, epochs, metrics, events):
    merge_users(users, "ada", "account")
    epochs.publish_epoch(make_epoch(2, shares=SHARES, holdout=HOLDOUT))
    metrics.record_impressions([make_impression("later", user_id="phone", epoch=2)])
    merge_users(users, "phone", "account")
    assert dict(events.get_changes(after=2).assignment_ids) == {"account": "ada", "phone": "ada"}


@pytest.mark.parametrize(
    ("visitor_time", "expected"),
    [(5, {"mf": (1, 1), "ease": (0, 0)}), (15, {"mf": (0, 0), "ease": (1, 1)})],
)
def test_person_counts_once_for_the_arm_shown_first(users, metrics, events, visitor_time, expected):
    open_impressions = [
        make_impression("", served_at=visitor_time),
        make_impression("", user_id="bob"),
    ]
    for _retry in range(2):
        merge_users(users, "ada", "bob", open_impressions=open_impressions)
        metrics.credit_hits(events.get_latest_sequence())
        assert count_users_and_hits(metrics) == expected


def test_impression_recorded_after_merge_counts_for_the_user(users, metrics):
    merge_users(users, "visitor", "ada")
    metrics.record_impressions([make_impression("queued", user_id="visitor")])
    assert count_users_and_hits(metrics)["mf"] == (1, 1)


def test_merge_of_imported_user_is_rejected(users, database):
    import_user(database, "ada")
    with pytest.raises(InputError, match="imported history"):
        merge_users(users, "ada", "account")


def test_merge_of_user_who_has_logged_in_is_rejected(users):
    merge_users(users, "visitor", "ada")
    with pytest.raises(InputError, match="merge_accounts"):
        merge_users(users, "ada", "bob")


def test_explicit_merge_moves_imported_history_and_aliases(users, imports, database):
    import_user(database, "ada")
    merge_users(users, "visitor", "ada")
    import_id = imports.get_latest_import_id()
    assert merge_users(users, "ada", "bob", allows_account=True) == RowCounts(1, 1, 1)
    assert imports.list_imported_users(import_id) == ["bob"]
    assert users.get_identity("bob").alias_ids == ["ada", "visitor"]


def test_reversed_merge_leaves_no_alias_cycle(users):
    merge_users(users, "ada", "bob")
    merge_users(users, "bob", "ada", allows_account=True)
    assert users.get_identity("ada").merged_into is None
    assert users.get_identity("bob").merged_into == "ada"


def test_heavy_user_is_merged_and_erased_in_bounded_transactions(
    users, events, metrics, monkeypatch
):
    monkeypatch.setattr(user_repository, "ROWS_PER_TRANSACTION", 10)
    events.append_events([make_event(str(index)) for index in range(24)])
    metrics.record_impressions([make_impression(str(index)) for index in range(34)])
    expected = RowCounts(event_count=25, imported_count=0, impression_count=35)
    assert merge_users(users, "ada", "account") == expected
    assert users.erase_users(["account"], ERASED_AT) == expected
    # Each transaction logs one erasure.
    assert list(Counter(events.get_changes(after=0).erased_user_hashes).values()) == [4, 4]
