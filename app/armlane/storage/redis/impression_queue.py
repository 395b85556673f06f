"""Impressions in Redis: queued for the worker, and listed by user while they are open.

An impression is open until its attribution window ends. In a cluster, users are partitioned into
shards. A shard's queue and its users' lists share a hash tag, so one script can write them all.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from math import ceil
from typing import Any, NamedTuple
from zlib import crc32

import orjson

from armlane.data.impressions import Impression
from armlane.storage.redis.connection import Argument, RedisConnection

MAX_QUEUE_LENGTH = 1_000_000
"""Over all shards. Further impressions are not logged, so Redis cannot fill without a worker."""
MAX_OPEN_PER_USER = 100
MAX_RECORDS_PER_SCRIPT = 1000
"""Limits how long one script blocks Redis."""
DELIVERY_SECONDS = 10
"""Lists outlive the window by this much, so that only later events need to search SQL."""
CLUSTER_SHARD_COUNT = 16

type _UserArgument = tuple[str, bytes]
"""A user id, and the script argument that goes with that user's list."""


@dataclass(frozen=True)
class QueuedBatch:
    """The oldest impressions in one shard's queue."""

    shard: str
    impressions: list[Impression]
    last_record: bytes
    """The last impression as stored. Encoding it again could add fields that the record lacks."""
    record_count: int
    """It includes the records that could not be decoded, which `impressions` omits."""


class FoundImpressions(NamedTuple):
    impressions: list[Impression]
    truncated_user_ids: set[str]
    """The users whose lists are full, so that only SQL has their earlier open impressions."""


class ImpressionQueue:
    def __init__(self, redis: RedisConnection, attribution_seconds: float) -> None:
        self._redis = redis
        self.ttl_seconds = ceil(attribution_seconds) + DELIVERY_SECONDS
        self._shards = [redis.make_key(f"{{{index}}}:") for index in range(CLUSTER_SHARD_COUNT)]

    async def get_shards(self) -> list[str]:
        """Return the key prefix of each shard. A standalone server has one shard."""
        return self._shards if await self._redis.is_cluster() else self._shards[:1]

    async def enqueue(self, impressions: Sequence[Impression]) -> None:
        """Queue `impressions` for the worker, and open them for attribution."""
        shards = await self.get_shards()
        await self._add_impressions(impressions, MAX_QUEUE_LENGTH // len(shards))

    async def reopen(self, impressions: Sequence[Impression]) -> None:
        """Open `impressions`, which are already in SQL, without queueing them."""
        await self._add_impressions(impressions, max_queue_length=0)

    async def find_open_impressions(
        self, user_item_pairs: Sequence[tuple[str, str]]
    ) -> FoundImpressions:
        """Return, for each (user id, item id), the user's open impressions that contain the item.

        The result can include other impressions of these users: the match is on the encoded
        record, and a user with several items gets all. So each user's list is read only once.
        """
        substring_by_user: dict[str, bytes] = {}
        for user_id, item_id in user_item_pairs:
            substring = orjson.dumps(item_id)
            if substring_by_user.setdefault(user_id, substring) != substring:
                substring_by_user[user_id] = b""
        replies = await self._run_sharded_script(
            "find_impressions", [*substring_by_user.items()], [MAX_OPEN_PER_USER]
        )
        matches = [record for records, _ in replies for record in records]
        last_records = [record for _, records in replies for record in records]
        return FoundImpressions(
            impressions=_decode_impressions(matches),
            truncated_user_ids={each.user_id for each in _decode_impressions(last_records)},
        )

    async def get_open_impressions(self, user_id: str) -> list[Impression]:
        """Return the user's open impressions, newest first."""
        shard = _select_shard(await self.get_shards(), user_id)
        records = await self._redis.execute("LRANGE", _make_open_list_key(shard, user_id), 0, -1)
        return _decode_impressions(records)

    async def delete_open_impressions(self, user_id: str) -> None:
        shard = _select_shard(await self.get_shards(), user_id)
        await self._redis.execute("DEL", _make_open_list_key(shard, user_id))

    async def delete_all_open_impressions(self) -> None:
        for shard in await self.get_shards():
            await self._redis.delete_matching(_make_open_list_key(shard, user_id=""))

    async def get_length(self, shard: str) -> int:
        return int(await self._redis.execute("LLEN", _make_queue_key(shard)))

    async def peek_batch(self, shard: str, limit: int) -> QueuedBatch | None:
        """Return up to `limit` impressions without removing them, or None if there are none."""
        records = await self._redis.execute("LRANGE", _make_queue_key(shard), 0, limit - 1)
        if not records:
            return None
        impressions = _decode_impressions(records)
        return QueuedBatch(
            shard=shard, impressions=impressions, last_record=records[-1], record_count=len(records)
        )

    async def remove_batch(self, batch: QueuedBatch) -> bool:
        """Remove `batch` from its queue. Return False if another worker has already done so."""
        keys = [_make_queue_key(batch.shard)]
        reply = await self._redis.run_script(
            "remove_impressions", keys, batch.record_count, batch.last_record
        )
        return bool(reply)

    async def _add_impressions(
        self, impressions: Sequence[Impression], max_queue_length: int
    ) -> None:
        records = [(each.user_id, _encode_impression(each)) for each in impressions]
        limits = [max_queue_length, MAX_OPEN_PER_USER, self.ttl_seconds]
        await self._run_sharded_script("add_impressions", records, limits)

    async def _run_sharded_script(
        self,
        name: str,
        user_arguments: Sequence[_UserArgument],
        shared_arguments: Sequence[Argument] = (),
    ) -> list[Any]:
        """Run a script once for each shard and chunk of `user_arguments`. Return the replies."""
        shards = await self.get_shards()
        replies = []
        for chunk in batched(user_arguments, MAX_RECORDS_PER_SCRIPT, strict=False):
            calls = [
                self._run_script_on_shard(name, shard, shard_arguments, shared_arguments)
                for shard, shard_arguments in _group_by_shard(shards, chunk).items()
            ]
            if len(calls) == 1:
                # Awaiting it directly saves the task that `gather` would create.
                replies.append(await calls[0])
            else:
                replies.extend(await asyncio.gather(*calls))
        return replies

    async def _run_script_on_shard(
        self,
        name: str,
        shard: str,
        user_arguments: Sequence[_UserArgument],
        shared_arguments: Sequence[Argument],
    ) -> Any:
        keys = [_make_queue_key(shard)]
        arguments = list(shared_arguments)
        for user_id, argument in user_arguments:
            keys.append(_make_open_list_key(shard, user_id))
            arguments.append(argument)
        return await self._redis.run_script(name, keys, *arguments)


def _make_queue_key(shard: str) -> str:
    return f"{shard}queue"


def _make_open_list_key(shard: str, user_id: str) -> str:
    return f"{shard}open:{user_id}"


def _select_shard(shards: Sequence[str], user_id: str) -> str:
    return shards[crc32(user_id.encode()) % len(shards)]


def _group_by_shard(
    shards: Sequence[str], user_arguments: Iterable[_UserArgument]
) -> dict[str, list[_UserArgument]]:
    groups = defaultdict(list)
    for user_id, argument in user_arguments:
        groups[_select_shard(shards, user_id)].append((user_id, argument))
    return groups


def _encode_impression(impression: Impression) -> bytes:
    """Encode the fields as a JSON array.

    Records outlive an upgrade, so a field can only be appended to `Impression`, with a default.
    """
    return orjson.dumps(tuple(impression))


def _decode_impressions(records: Sequence[bytes]) -> list[Impression]:
    """Omit the records that cannot be decoded, so that one cannot block a queue."""
    try:
        rows = orjson.loads(b"[%b]" % b",".join(records))
        return [Impression(*row) for row in rows]
    except orjson.JSONDecodeError, TypeError:
        if len(records) == 1:
            return []
        return [impression for record in records for impression in _decode_impressions([record])]
