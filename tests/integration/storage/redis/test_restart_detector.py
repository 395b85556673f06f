import pytest

from armlane.storage.redis.impression_queue import ImpressionQueue
from armlane.storage.redis.restart_detector import RestartDetector

pytestmark = pytest.mark.anyio


async def test_shards_are_stale_until_they_are_marked(redis):
    shards = await ImpressionQueue(redis, attribution_seconds=60).get_shards()
    detector = RestartDetector(redis)
    stale_shards = await detector.find_stale_shards(shards)
    assert list(stale_shards) == shards
    await detector.mark_rebuilt(stale_shards)
    assert await detector.find_stale_shards(shards) == {}


async def test_wipe_is_detected_on_a_server_that_denies_info(standalone_redis, redis_server):
    redis_server.client.execute_command("ACL SETUSER default -info")
    detector = RestartDetector(standalone_redis)
    await detector.mark_rebuilt(await detector.find_stale_shards(["shard"]))
    assert await detector.find_stale_shards(["shard"]) == {}
    redis_server.client.flushall()
    assert "shard" in await detector.find_stale_shards(["shard"])
