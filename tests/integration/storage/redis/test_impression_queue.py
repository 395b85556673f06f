import pytest

from armlane.data.impressions import Impression
from armlane.errors import UnavailableError
from armlane.storage.redis import impression_queue
from armlane.storage.redis.impression_queue import DELIVERY_SECONDS, ImpressionQueue

pytestmark = pytest.mark.anyio

ATTRIBUTION_SECONDS = 60


@pytest.fixture
def queue(redis, monkeypatch):
    """A queue with one shard, even in a cluster."""
    monkeypatch.setattr(impression_queue, "CLUSTER_SHARD_COUNT", 1)
    return ImpressionQueue(redis, ATTRIBUTION_SECONDS)


@pytest.fixture
async def shard(queue):
    [shard] = await queue.get_shards()
    return shard


def make_impression(number, user_id="ada", item_ids=("x",)):
    # JSON has no tuples, so lists make an impression equal to its decoded record.
    return Impression(str(number), user_id, 1, "mf", False, 1.25, list(item_ids), source_runs=[])


async def test_peek_batch_leaves_impressions_queued(queue, shard):
    impressions = [make_impression(number) for number in range(5)]
    await queue.enqueue(impressions)
    assert (await queue.peek_batch(shard, limit=2)).impressions == impressions[:2]
    assert await queue.get_length(shard) == 5


async def test_empty_queue_has_no_batch(queue, shard):
    assert await queue.peek_batch(shard, limit=2) is None


async def test_batch_is_removed_only_once(queue, shard):
    impressions = [make_impression(number) for number in range(5)]
    await queue.enqueue(impressions)
    batch = await queue.peek_batch(shard, limit=2)
    assert await queue.remove_batch(batch)
    assert not await queue.remove_batch(batch)
    assert (await queue.peek_batch(shard, limit=9)).impressions == impressions[2:]


async def test_sources_survive_the_queue(queue):
    await queue.enqueue([make_impression(1)._replace(source_runs=[("mf", 2), ("fallback", 1)])])
    [impression] = await queue.get_open_impressions("ada")
    assert impression.get_sources() == ["mf", "mf", "fallback"]


async def test_record_without_the_last_field_is_read_and_removed(queue, shard, redis):
    record = '["1","ada",1,"mf",false,1.25,["x"],"default","",null]'
    await redis.execute("RPUSH", "armlane:1:{0}:queue", record)
    batch = await queue.peek_batch(shard, limit=9)
    assert batch.impressions == [Impression("1", "ada", 1, "mf", False, 1.25, ["x"])]
    assert await queue.remove_batch(batch)


async def test_reply_of_several_megabytes_is_complete(queue, shard):
    impressions = [make_impression(number, str(number), ["x" * 200] * 100) for number in range(200)]
    await queue.enqueue(impressions)
    assert (await queue.peek_batch(shard, limit=1000)).impressions == impressions


async def test_find_matches_both_the_user_and_the_item(queue):
    item_id = 'a&b+c/é"%.\n'
    expected = make_impression(1, "ada", [item_id])
    others = [make_impression(2, "ada", ["y"]), make_impression(3, "bob", [item_id])]
    await queue.enqueue([expected, *others])
    found = await queue.find_open_impressions([("ada", item_id), ("eve", item_id)])
    assert found == ([expected], set())


async def test_find_returns_each_record_of_a_user_once(queue):
    impressions = [make_impression(1, item_ids=["x", "y"]), make_impression(2, item_ids=["z"])]
    await queue.enqueue(impressions)
    found = await queue.find_open_impressions([("ada", item_id) for item_id in "xyzx"])
    assert found.impressions == impressions[::-1]


async def test_undecodable_records_are_skipped_and_removed(queue, shard, redis):
    await queue.enqueue([make_impression(1)])
    await redis.execute("RPUSH", f"{shard}queue", "{", "[1]")
    batch = await queue.peek_batch(shard, limit=9)
    assert (batch.impressions, batch.record_count) == ([make_impression(1)], 3)
    await queue.remove_batch(batch)
    assert await queue.get_length(shard) == 0


async def test_only_the_latest_impressions_of_a_user_stay_open(queue):
    await queue.enqueue([make_impression(number) for number in range(150)])
    found = await queue.find_open_impressions([("ada", "x")])
    assert {int(impression.id) for impression in found.impressions} == set(range(50, 150))
    assert found.truncated_user_ids == {"ada"}


async def test_open_impressions_expire_with_the_attribution_window(queue, shard, redis):
    await queue.enqueue([make_impression(1)])
    assert (
        0 < await redis.execute("TTL", f"{shard}open:ada") <= ATTRIBUTION_SECONDS + DELIVERY_SECONDS
    )


async def test_reopened_impression_is_not_queued(queue, shard):
    await queue.reopen([make_impression(1)])
    assert await queue.get_open_impressions("ada") == [make_impression(1)]
    assert await queue.get_length(shard) == 0


async def test_delete_open_impressions_affects_one_user(queue):
    await queue.enqueue([make_impression(1, "ada"), make_impression(2, "bob")])
    await queue.delete_open_impressions("ada")
    found = await queue.find_open_impressions([("ada", "x"), ("bob", "x")])
    assert found.impressions == [make_impression(2, "bob")]


async def test_full_queue_rejects_an_impression_without_opening_it(queue, monkeypatch):
    monkeypatch.setattr(impression_queue, "MAX_QUEUE_LENGTH", 2)
    await queue.enqueue([make_impression(1), make_impression(2)])
    with pytest.raises(UnavailableError, match="queue is full"):
        await queue.enqueue([make_impression(3, "bob")])
    assert await queue.get_open_impressions("bob") == []


async def test_full_redis_rejects_impressions(full_redis):
    with pytest.raises(UnavailableError, match="maxmemory"):
        await ImpressionQueue(full_redis, ATTRIBUTION_SECONDS).enqueue([make_impression(1)])


async def test_each_impression_is_stored_once_across_shards_and_chunks(redis, monkeypatch):
    monkeypatch.setattr(impression_queue, "MAX_RECORDS_PER_SCRIPT", 64)
    queue = ImpressionQueue(redis, ATTRIBUTION_SECONDS)
    # The braces would be a hash tag if the shard's did not precede them.
    impressions = [make_impression(number, f"{{u{number}}}") for number in range(100, 300)]
    await queue.enqueue(impressions)

    queued = []
    for shard in await queue.get_shards():
        queued += (await queue.peek_batch(shard, limit=1000)).impressions
    found = await queue.find_open_impressions([(each.user_id, "x") for each in impressions])
    assert sorted(queued) == impressions
    assert sorted(found.impressions) == impressions
