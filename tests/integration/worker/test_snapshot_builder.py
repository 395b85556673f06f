import random

import pytest

from armlane.data.events import Event
from armlane.data.id_index import hash_ids
from armlane.data.impressions import Impression, make_impression_id
from armlane.data.snapshot import Snapshot
from armlane.settings import Settings
from armlane.storage.sql.import_writer import ImportWriter
from armlane_worker.snapshot_builder import IMPRESSION_DELAY_SECONDS, SnapshotBuilder
from tests.harness.data import ImportedInteraction, get_entries, get_sequences
from tests.harness.imports import import_rows
from tests.harness.plans import make_epoch

pytestmark = pytest.mark.anyio

USER_IDS = [f"u{number}" for number in range(8)]
ITEM_IDS = ["a", "b", "c", "d"]


@pytest.fixture
def settings(database_url, tmp_path):
    return Settings(
        data_dir=tmp_path, database_url=database_url, redis_url=f"unix://{tmp_path}/unused"
    )


@pytest.fixture
def build_checkpoint(storage, clock):
    storage.epochs.publish_epoch(make_epoch(1))

    def build(previous):
        builder = SnapshotBuilder(storage, clock)
        return builder.build_checkpoint(previous, epoch_number=1, on_saved=lambda version: None)

    return build


def load_histories(storage, checkpoint):
    """Return each user's matrix entries and event sequence, by id instead of by index."""
    snapshot = storage.artifacts.load(checkpoint.snapshot_version, Snapshot)
    item_ids = snapshot.item_ids
    entries = get_entries(snapshot.interactions)
    sequences = get_sequences(snapshot.sequences)
    histories = {}
    for user_id, user in zip(USER_IDS, snapshot.users.find_users(hash_ids(USER_IDS)), strict=True):
        user_entries = {
            item_ids[item]: entry for (row, item), entry in entries.items() if row == user
        }
        events = sequences[user] if user >= 0 else []
        user_sequence = [(item_ids[item], *fields) for item, *fields in events]
        histories[user_id] = (user_entries, user_sequence)
    return histories


def record_impression(storage, user_id, item_id, timestamp):
    impression_id = make_impression_id(timestamp)
    impression = Impression(impression_id, user_id, 1, "mf", False, timestamp, [item_id])
    storage.metrics.record_impressions([impression])


def append_random_event(storage, rng, timestamp):
    event = Event(
        event_id=rng.randbytes(8).hex(),
        user_id=rng.choice(USER_IDS),
        item_id=rng.choice(ITEM_IDS),
        type=rng.choice(["click", "rating", "dismiss"]),
        value=None,
        grade=rng.random() * 2,
        occurred_at=timestamp,
        recommendation_id=None,
    )
    storage.events.append_events([event])
    return event


def import_random_rows(storage, rng):
    rows = [
        ImportedInteraction(
            user_id=rng.choice(USER_IDS),
            item_id=rng.choice(ITEM_IDS),
            occurred_at=rng.randrange(2),
            value=rng.choice([2, 5]),
        )
        for _ in range(3)
    ]
    import_rows(storage.database, rows, rng.choice([None, 2, 4]))


async def test_incremental_snapshot_equals_a_full_rebuild(storage, build_checkpoint, clock):
    rng = random.Random(0)
    checkpoint = None
    for step in range(10):
        events = [append_random_event(storage, rng, clock()) for _ in range(3)]
        # An impression trains only if its user is active and its item is known.
        record_impression(storage, events[0].user_id, events[1].item_id, clock())
        if step % 5 == 4:
            storage.users.erase_users([rng.choice(USER_IDS)], erased_at=0)
        import_random_rows(storage, rng)
        clock.now += IMPRESSION_DELAY_SECONDS + 1

        checkpoint = build_checkpoint(checkpoint)
        assert load_histories(storage, checkpoint) == load_histories(
            storage, build_checkpoint(None)
        )


async def test_impression_recorded_late_is_in_the_next_snapshot(storage, build_checkpoint, clock):
    checkpoint = build_checkpoint(None)
    record_impression(storage, "u0", "a", timestamp=clock() - 1)
    import_rows(storage.database, [ImportedInteraction("u0", "b", 0, 1)])
    import_rows(storage.database, [ImportedInteraction("u1", "a", 0, 1)])
    entries, _ = load_histories(storage, build_checkpoint(checkpoint))["u0"]
    assert sorted(entries) == ["a", "b"]


async def test_undone_import_leaves_no_events_and_no_servable_items(storage, build_checkpoint):
    import_rows(storage.database, [ImportedInteraction("u0", "a", 0, 1)])
    import_rows(storage.database, [ImportedInteraction("u0", "b", 0, 1)])
    checkpoint = build_checkpoint(None)

    ImportWriter(storage.database).undo_import(2)
    checkpoint = build_checkpoint(checkpoint)

    entries, _ = load_histories(storage, checkpoint)["u0"]
    snapshot = storage.artifacts.load(checkpoint.snapshot_version, Snapshot)
    assert list(entries) == ["a"]
    assert snapshot.to_training_data(now=1).hidden_mask.tolist() == [False, True]
