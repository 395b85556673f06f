"""What API processes read from Redis instead of SQL: the totals and the watermarks.

A watermark only tells a process when to read SQL, so a wrong one cannot change what is served.
"""

from typing import NamedTuple

from pydantic import TypeAdapter

from armlane.stats.counts import TotalsByPlacement
from armlane.storage.redis.connection import RedisConnection

KEY_VERSION = 2
"""Increment it when the format of a value changes. The worker refills the cache from SQL."""

_TOTALS_ADAPTER = TypeAdapter[TotalsByPlacement](TotalsByPlacement)


class Watermarks(NamedTuple):
    """How far the installation has advanced. All are 0 in an empty Redis.

    A process must reach `required_epoch` and `log_sequence` before it answers a request.
    The field names are the members of a sorted set.
    """

    published_epoch: int
    required_epoch: int
    """The last epoch that has been reported to an administrator as serving."""
    log_sequence: int
    """The last log entry that has been acknowledged to a client."""


class RoutingCache:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._watermarks_key = redis.make_key(f"routing:{KEY_VERSION}:watermarks")
        self._totals_key = redis.make_key(f"routing:{KEY_VERSION}:totals")

    async def get_watermarks(self) -> Watermarks:
        scores = await self._redis.execute("ZMSCORE", self._watermarks_key, *Watermarks._fields)
        return Watermarks._make(int(float(score or 0)) for score in scores)

    async def advance_published_epoch(self, epoch_number: int) -> None:
        await self._advance_watermark("published_epoch", epoch_number)

    async def advance_required_epoch(self, epoch_number: int) -> None:
        await self._advance_watermark("required_epoch", epoch_number)

    async def advance_log_sequence(self, log_sequence: int) -> None:
        await self._advance_watermark("log_sequence", log_sequence)

    async def reset_watermarks(self) -> None:
        await self._redis.execute("DEL", self._watermarks_key)

    async def get_totals(self) -> TotalsByPlacement | None:
        record = await self._redis.execute("GET", self._totals_key)
        return _TOTALS_ADAPTER.validate_json(record) if record else None

    async def set_totals(self, totals: TotalsByPlacement) -> None:
        record = _TOTALS_ADAPTER.dump_json(totals)
        await self._redis.execute_ignoring_oom("SET", self._totals_key, record)

    async def _advance_watermark(self, name: str, value: int) -> None:
        """Set the watermark to `value`, unless it is already higher."""
        await self._redis.execute_ignoring_oom("ZADD", self._watermarks_key, "GT", value, name)
