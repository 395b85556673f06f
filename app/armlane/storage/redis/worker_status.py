"""The progress and the errors of the leader's loops, which the health checks read."""

from itertools import batched, chain

import orjson
from pydantic import Field

from armlane.common.frozen_model import FrozenModel
from armlane.storage.redis.connection import RedisConnection
from armlane.storage.redis.impression_queue import ImpressionQueue


class WorkerStatus(FrozenModel):
    """Times are Unix times. A field has its default if no worker has set it since Redis started."""

    counted_at: float | None = None
    """When impressions and hits were last counted, which is due every second."""
    counting_error: str | None = None
    """Why counting has failed since then."""
    queue_length: int = 0
    """The number of impressions that wait to be counted."""
    scheduled_at: float | None = None
    """When the epoch triggers were last checked, which is due every second unless training."""
    training_started_at: float | None = None
    """When the epoch that is being built for a trigger was started."""
    epoch_error: str | None = None
    """Why the triggers could not be checked, or the epoch that is due could not be published."""
    fit_seconds: dict[str, float] = Field({})
    """The duration of each fit of the last retraining, by the version of its model."""
    set_aside_count: int = 0
    """The number of impressions that could not be stored, and so are not counted."""
    set_aside_at: float | None = None
    set_aside_reason: str | None = None
    """These two describe the latest such impression."""


class WorkerStatusStore:
    """A hash with one JSON value for each field, so that the loops update it independently."""

    def __init__(self, redis: RedisConnection, impression_queue: ImpressionQueue) -> None:
        self._redis = redis
        self._impression_queue = impression_queue
        self._key = redis.make_key("worker_status")

    async def get_status(self) -> WorkerStatus:
        reply = await self._redis.execute("HGETALL", self._key)
        # The cluster client converts the reply to a dictionary.
        pairs = reply.items() if isinstance(reply, dict) else batched(reply, 2, strict=True)
        fields = {name.decode(): orjson.loads(value) for name, value in pairs}
        queue = self._impression_queue
        lengths = [await queue.get_length(shard) for shard in await queue.get_shards()]
        return WorkerStatus.model_validate(fields | {"queue_length": sum(lengths)}, extra="ignore")

    async def update_status(self, **fields: object) -> None:
        """Set the given fields of `WorkerStatus`."""
        pairs = [(name.encode(), orjson.dumps(value)) for name, value in fields.items()]
        await self._redis.execute_ignoring_oom("HSET", self._key, *chain.from_iterable(pairs))

    async def add_set_aside(self, count: int, reason: str, now: float) -> None:
        await self._redis.execute_ignoring_oom("HINCRBY", self._key, "set_aside_count", count)
        await self.update_status(set_aside_at=now, set_aside_reason=reason)
