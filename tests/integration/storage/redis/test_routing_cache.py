import pytest

from armlane.stats.counts import Totals
from armlane.storage.redis.connection import RedisConnection
from armlane.storage.redis.routing_cache import RoutingCache, Watermarks

pytestmark = pytest.mark.anyio


@pytest.fixture
def cache(redis):
    return RoutingCache(redis)


async def assert_is_empty(cache):
    assert await cache.get_watermarks() == (0, 0, 0)
    assert await cache.get_totals() is None


async def test_cache_starts_empty(cache):
    await assert_is_empty(cache)


async def test_watermarks_can_be_reset(cache):
    await cache.advance_published_epoch(3)
    await cache.reset_watermarks()
    await assert_is_empty(cache)


async def test_totals_round_trip(cache):
    totals = {"home": {"mf": Totals(served=5, hits=2, fallbacks=1)}}
    await cache.set_totals(totals)
    assert await cache.get_totals() == totals


async def test_watermarks_never_decrease(cache):
    for value in (10**12, 7):
        await cache.advance_log_sequence(value)
    for value in (4, 2):
        await cache.advance_required_epoch(value)
    expected = Watermarks(published_epoch=0, required_epoch=4, log_sequence=10**12)
    assert await cache.get_watermarks() == expected


async def test_installations_that_share_a_redis_are_isolated(cache, redis_url):
    await cache.advance_published_epoch(3)
    other_redis = RedisConnection(redis_url, installation_id=2)
    await assert_is_empty(RoutingCache(other_redis))
    await other_redis.close()


async def test_unversioned_keys_are_ignored(cache, redis):
    await redis.execute("SET", redis.make_key("epoch"), '{"number": 9, "basis": {}}')
    await redis.execute("SET", redis.make_key("totals"), "{}")
    await redis.execute("ZADD", redis.make_key("marks"), 9, "epoch")
    await assert_is_empty(cache)
