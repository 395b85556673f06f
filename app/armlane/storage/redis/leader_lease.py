"""The lease that elects one worker as the leader."""

from armlane.storage.redis.connection import RedisConnection

LEASE_SECONDS = 6


class LeaderLease:
    """Prevents duplicate work only. Unique keys in SQL keep two leaders from corrupting data."""

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._key = redis.make_key("lease")

    async def acquire(self, worker_id: str) -> bool:
        """Acquire or renew the lease for `LEASE_SECONDS`. Return False if another worker has it."""
        return await self._set_expiry(worker_id, LEASE_SECONDS)

    async def release(self, worker_id: str) -> None:
        """Release the lease, unless another worker has it."""
        await self._set_expiry(worker_id, ttl_seconds=0)

    async def has_leader(self) -> bool:
        return bool(await self._redis.execute("EXISTS", self._key))

    async def _set_expiry(self, worker_id: str, ttl_seconds: int) -> bool:
        reply = await self._redis.run_script("acquire_lease", [self._key], worker_id, ttl_seconds)
        return bool(reply)
