from unittest.mock import Mock

import pytest

from armlane_worker.metric_aggregator import MetricAggregator
from armlane_worker.redis_recovery import RedisRecovery
from tests.harness.plans import make_epoch
from tests.harness.servers import RedisServer

pytestmark = pytest.mark.anyio

ATTRIBUTION_SECONDS = 60


@pytest.fixture
def redis_server(tmp_path):
    """It loads the snapshot in `tmp_path` when it starts."""
    with RedisServer("--dir", tmp_path) as server:
        yield server


@pytest.fixture
def aggregator(storage, clock):
    storage.epochs.publish_epoch(make_epoch(1, shares={"popularity": 1.0}))
    return MetricAggregator(storage, clock)


@pytest.fixture
def on_database_restored():
    return Mock()


@pytest.fixture
async def recovery(storage, aggregator, clock, on_database_restored):
    recovery = RedisRecovery(
        storage,
        aggregator,
        attribution_seconds=ATTRIBUTION_SECONDS,
        clock=clock,
        on_database_restored=on_database_restored,
    )
    await recovery.reconcile_with_database()
    return recovery


@pytest.fixture
def restart_redis(storage, redis_server):
    async def restart():
        redis_server.stop()
        redis_server.start()
        await storage.redis.close()  # The event loop has not seen the connections close yet.

    return restart


async def list_open_ids(storage, user_id):
    return [each.id for each in await storage.impression_queue.get_open_impressions(user_id)]


async def get_served_count(storage):
    return (await storage.routing_cache.get_totals())["default"]["popularity"].served


async def test_wiped_redis_gets_the_impressions_of_the_attribution_window(
    recovery, aggregator, storage, enqueue_impression, clock, redis_server
):
    await enqueue_impression("ada")
    clock.now += ATTRIBUTION_SECONDS + 1
    open_id = await enqueue_impression("ada")
    await aggregator.aggregate_metrics()
    redis_server.client.flushall()
    await recovery.reconcile_with_database()
    assert await list_open_ids(storage, "ada") == [open_id]
    assert await get_served_count(storage) == 2


async def test_snapshot_gets_the_later_impressions_and_counts_none_twice(
    recovery, aggregator, storage, enqueue_impression, clock, redis_server, restart_redis
):
    earlier_id = await enqueue_impression("ada")
    redis_server.client.save()
    clock.now += 1
    later_id = await enqueue_impression("ada")
    await aggregator.aggregate_metrics()
    await restart_redis()
    await recovery.reconcile_with_database()
    assert await list_open_ids(storage, "ada") == [later_id, earlier_id]
    assert await get_served_count(storage) == 2


async def test_snapshot_does_not_bring_back_an_erased_user(
    recovery, aggregator, storage, enqueue_impression, clock, redis_server, restart_redis
):
    impression_id = await enqueue_impression("ada")
    redis_server.client.save()
    await aggregator.aggregate_metrics()
    clock.now += 1
    storage.users.erase_users(["ada"], erased_at=clock())
    await restart_redis()
    await recovery.reconcile_with_database()
    assert redis_server.client.keys("*ada*") == []
    assert storage.impressions.find_impressions([impression_id]) == []
    assert await get_served_count(storage) == 1


async def test_redis_that_agrees_with_the_database_is_not_rebuilt(
    recovery, storage, enqueue_impression, append_click, on_database_restored
):
    await enqueue_impression("ada")
    append_click("ada", "x")
    await storage.routing_cache.advance_log_sequence(1)
    await storage.routing_cache.advance_published_epoch(1)
    await recovery.reconcile_with_database()
    assert (await storage.worker_status.get_status()).queue_length == 1
    on_database_restored.assert_not_called()


@pytest.mark.parametrize("watermark", ["published_epoch", "required_epoch", "log_sequence"])
async def test_redis_that_is_ahead_of_the_database_is_reset(
    watermark, recovery, storage, enqueue_impression, on_database_restored
):
    await getattr(storage.routing_cache, f"advance_{watermark}")(7)
    await enqueue_impression("ada", epoch=7)
    await recovery.reconcile_with_database()
    assert await storage.routing_cache.get_watermarks() == (0, 0, 0)
    assert await list_open_ids(storage, "ada") == []
    on_database_restored.assert_called_once()


async def test_full_redis_does_not_stop_the_recovery(
    recovery, storage, enqueue_impression, redis_server
):
    redis_server.client.flushall()
    await enqueue_impression("ada")
    redis_server.client.config_set("maxmemory", 1)
    await recovery.reconcile_with_database()
    assert await get_served_count(storage) == 1
