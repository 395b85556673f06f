from unittest.mock import Mock

import pytest

from armlane.errors import UnavailableError
from armlane.stats.counts import Totals
from armlane_worker import metric_aggregator
from armlane_worker.metric_aggregator import MetricAggregator
from tests.harness.plans import make_epoch

pytestmark = pytest.mark.anyio


@pytest.fixture
def aggregator(storage, clock):
    storage.epochs.publish_epoch(make_epoch(1, shares={"popularity": 1.0}))
    return MetricAggregator(storage, clock)


async def get_cached_totals(storage):
    return (await storage.routing_cache.get_totals())["default"]["popularity"]


async def test_queued_impression_and_its_hit_are_counted_together(
    aggregator, storage, enqueue_impression, append_click
):
    append_click("ada", "x", await enqueue_impression("ada"))
    await enqueue_impression("bob")
    await aggregator.aggregate_metrics()
    assert await get_cached_totals(storage) == Totals(served=2, hits=1)


async def test_queue_longer_than_one_commit_is_drained(
    aggregator, storage, enqueue_impression, monkeypatch
):
    monkeypatch.setattr(metric_aggregator, "IMPRESSIONS_PER_COMMIT", 2)
    for user_id in "abcde":
        await enqueue_impression(user_id)
    await aggregator.aggregate_metrics()
    [shard] = await storage.impression_queue.get_shards()
    assert await storage.impression_queue.get_length(shard) == 0
    assert await get_cached_totals(storage) == Totals(served=5)


@pytest.mark.parametrize(
    ("store", "method"), [("metrics", "record_impressions"), ("impression_queue", "remove_batch")]
)
async def test_interrupted_drain_counts_an_impression_once(
    store, method, aggregator, storage, enqueue_impression, monkeypatch
):
    def fail(*_):
        raise UnavailableError("Outage")

    await enqueue_impression("ada")
    with monkeypatch.context() as patch:
        patch.setattr(getattr(storage, store), method, fail)
        with pytest.raises(UnavailableError):
            await aggregator.aggregate_metrics()
    await aggregator.aggregate_metrics()
    assert await get_cached_totals(storage) == Totals(served=1)


async def test_unchanged_totals_are_cached_only_when_forced(aggregator, storage):
    await aggregator.aggregate_metrics()
    assert await storage.routing_cache.get_totals() is None
    await aggregator.aggregate_metrics(force_cache_update=True)
    assert await storage.routing_cache.get_totals() is not None


async def test_queue_is_drained_when_redis_is_full(
    aggregator, storage, enqueue_impression, redis_server
):
    await enqueue_impression("ada")
    redis_server.client.config_set("maxmemory", 1)
    await aggregator.aggregate_metrics()
    assert await get_cached_totals(storage) == Totals(served=1)


@pytest.mark.parametrize(
    "fields",
    [{"epoch": 2}, {"epoch": None}, {"placement": "cart"}, {"served_at": {}}, {"id": None}],
    ids=str,
)
async def test_unstorable_impression_is_set_aside(fields, aggregator, storage, enqueue_impression):
    await enqueue_impression("ada")
    await enqueue_impression("bob", **fields)
    await enqueue_impression("eve")
    await aggregator.aggregate_metrics()
    status = await storage.worker_status.get_status()
    assert await get_cached_totals(storage) == Totals(served=2)
    assert (status.queue_length, status.set_aside_count) == (0, 1)


async def test_undecodable_record_is_set_aside(aggregator, storage, enqueue_impression):
    [shard] = await storage.impression_queue.get_shards()
    await storage.redis.execute("RPUSH", f"{shard}queue", "[truncated", "[]")
    await enqueue_impression("ada")
    await aggregator.aggregate_metrics()
    status = await storage.worker_status.get_status()
    assert await get_cached_totals(storage) == Totals(served=1)
    assert (status.queue_length, status.set_aside_count) == (0, 2)


async def test_error_that_no_record_causes_keeps_the_queue(
    aggregator, storage, enqueue_impression, monkeypatch
):
    monkeypatch.setattr(storage.metrics, "record_impressions", Mock(side_effect=RuntimeError))
    await enqueue_impression("ada")
    with pytest.raises(RuntimeError):
        await aggregator.aggregate_metrics()
    assert (await storage.worker_status.get_status()).queue_length == 1
