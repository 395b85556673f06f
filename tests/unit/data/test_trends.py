import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armlane.data import trends
from armlane.data.trends import HALF_LIVES, TrendCounts, TrendTracker
from tests.harness.data import EventRow, make_training_data

ITEM_COUNT = 12
ALL_ITEMS = np.arange(ITEM_COUNT)


def make_tracker(item_indices, timestamps, item_count=ITEM_COUNT):
    """Each event is from another user."""
    events = enumerate(zip(item_indices, timestamps, strict=True))
    rows = [EventRow(user, item, timestamp=timestamp) for user, (item, timestamp) in events]
    data = make_training_data(rows, len(rows), item_count)
    return TrendTracker(TrendCounts.from_interactions(data.interactions))


def decay_directly(item_indices, item_count=ITEM_COUNT):
    counts = np.zeros((len(HALF_LIVES), item_count))
    for item in item_indices:
        counts *= 0.5 ** (1 / HALF_LIVES[:, np.newaxis])
        counts[:, item] += 1
    return counts


@given(st.lists(st.integers(0, ITEM_COUNT - 1), max_size=60), st.integers(0, 60), st.integers(1, 9))
def test_stored_and_live_events_decay_alike(item_indices, stored_count, batch_size):
    item_indices = np.array(item_indices, np.int32)
    timestamps = np.arange(1.0, len(item_indices) + 1)

    tracker = make_tracker(item_indices[:stored_count], timestamps[:stored_count])
    for start in range(stored_count, len(item_indices), batch_size):
        batch = slice(start, start + batch_size)
        tracker.add_events(item_indices[batch], timestamps[batch])

    assert tracker.get_counts(ALL_ITEMS) == pytest.approx(decay_directly(item_indices))


def test_counts_stay_finite_over_a_long_stream():
    tracker = make_tracker([], [])

    for item in (0, 1, 2):
        tracker.add_events(np.full(40_000, item, np.int32), np.ones(40_000))

    counts = tracker.get_counts(np.arange(3))
    assert counts[0] == pytest.approx([0, 0, 1 / (1 - 0.5 ** (1 / 30))])
    assert counts[-1] == pytest.approx([40_000] * 3)


def test_history_without_times_gives_popularity_at_every_half_life():
    counts = make_tracker([0] * 30 + [1] * 10, [0] * 40).get_counts(np.arange(2))

    assert counts[:, 0] / counts[:, 1] == pytest.approx([3] * len(HALF_LIVES))


def test_backfilled_events_do_not_displace_current_trends():
    tracker = make_tracker([0] * 3000, 1e9 + np.arange(3000))

    tracker.add_events(np.ones(500, np.int32), np.full(500, 1e8))

    counts = tracker.get_counts(np.arange(2))
    assert counts[0] == pytest.approx([1 / (1 - 0.5 ** (1 / 30)), 0])
    assert counts[-1] == pytest.approx([3000, 500])
    assert tracker.latest_timestamp == 1e9 + 2999


def test_no_item_outside_the_leaders_exceeds_their_bound(monkeypatch, rng):
    monkeypatch.setattr(trends, "LEADER_COUNT", 3)
    monkeypatch.setattr(trends, "MAX_LEADER_COUNT", 20)
    tracker = make_tracker(rng.integers(200, size=300), np.arange(300), item_count=200)

    for _ in range(50):
        tracker.add_events(rng.integers(200, size=7, dtype=np.int32), np.full(7, 300.0))

        leaders = tracker.get_leaders()
        other_items = np.setdiff1d(np.arange(200), leaders.item_indices)
        assert len(leaders.item_indices) == len(set(leaders.item_indices)) <= 20
        assert (tracker.get_counts(other_items) <= leaders.max_other_counts * (1 + 1e-9)).all()
