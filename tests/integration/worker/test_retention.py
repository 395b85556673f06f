import pytest

from armlane.data.impressions import Impression, make_impression_id
from armlane_worker.retention import delete_expired_records
from tests.harness.plans import make_epoch

pytestmark = pytest.mark.anyio

DAY = 86400


@pytest.mark.parametrize(
    ("retention_days", "attribution_seconds", "is_kept"),
    [(1, 60, False), (3, 60, True), (0, 60, True), (1, 3 * DAY, True)],
    ids=["expired", "within_retention", "retention_disabled", "within_attribution_window"],
)
async def test_retention_of_a_two_day_old_impression(
    retention_days, attribution_seconds, is_kept, settings, storage, clock
):
    served_at = clock() - 2 * DAY
    impression = Impression(make_impression_id(served_at), "ada", 1, "mf", False, served_at, ["x"])
    epoch = make_epoch(1, started_at=served_at)
    storage.epochs.publish_epoch(epoch)
    storage.metrics.record_impressions([impression])

    changes = {"retention_days": retention_days, "attribution_seconds": attribution_seconds}
    delete_expired_records(settings.model_copy(update=changes), storage, epoch, now=clock())
    assert bool(storage.impressions.find_impressions([impression.id])) == is_kept
