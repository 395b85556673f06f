import pytest

from armlane.stats.counts import Totals
from armlane.storage.sql.history_repository import HistoryRepository
from tests.harness.plans import make_epoch
from tests.harness.records import make_event, make_impression

EPOCHS = range(1, 18)


@pytest.fixture
def history(database, epochs, metrics):
    """Each epoch has one impression, whose id is its number. The blocks are cached."""
    for number in EPOCHS:
        epochs.publish_epoch(make_epoch(number))
    metrics.record_impressions([make_impression(str(number), epoch=number) for number in EPOCHS])
    repository = HistoryRepository(database)
    repository.list_routing_counts("default", EPOCHS)
    return repository


def test_old_epochs_are_read_as_blocks(history):
    counts = history.summarise_counts("default", EPOCHS).counts
    assert [(row.epoch, row.epoch_count, row.user_count) for row in counts] == [
        (1, 16, 16),
        (17, 1, 1),
    ]


def test_late_hit_reaches_cached_blocks(history, events, metrics):
    events.append_events([make_event("late", "3")])
    metrics.credit_hits(events.get_latest_sequence())
    counts = history.summarise_counts("default", EPOCHS).counts
    assert Totals.from_counts(counts, "mf") == Totals(served=17, hits=1)
    assert sum(row.metrics["hit"].sum for row in counts) == 1
