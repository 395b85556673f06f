import pytest

from armlane.storage.redis.impression_queue import ImpressionQueue
from armlane.storage.redis.worker_status import WorkerStatus, WorkerStatusStore

pytestmark = pytest.mark.anyio


async def test_fields_are_updated_independently(redis):
    store = WorkerStatusStore(redis, ImpressionQueue(redis, attribution_seconds=60))
    assert await store.get_status() == WorkerStatus()
    await store.update_status(counted_at=1.5, epoch_error="Disk full")
    await store.update_status(epoch_error=None)
    await store.add_set_aside(2, "first", now=2)
    await store.add_set_aside(3, "second", now=3)
    assert await store.get_status() == WorkerStatus(
        counted_at=1.5, set_aside_count=5, set_aside_at=3, set_aside_reason="second"
    )
