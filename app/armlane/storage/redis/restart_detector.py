"""Detects that Redis may have lost writes: it was wiped, restarted or replaced by a replica."""

from collections.abc import Mapping, Sequence

from armlane.storage.redis.connection import RedisConnection


class RestartDetector:
    """Each shard stores the run id of the server process on which it was last rebuilt from SQL.

    A snapshot or a replica holds the key too, but with the run id of another process.
    """

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    async def find_stale_shards(self, shards: Sequence[str]) -> dict[str, bytes]:
        """Return the shards that must be rebuilt, each with the run id of its server."""
        run_ids = {
            shard: await self._redis.run_script("check_run_id", [_make_key(shard)])
            for shard in shards
        }
        return {shard: run_id for shard, run_id in run_ids.items() if run_id}

    async def mark_rebuilt(self, run_ids: Mapping[str, bytes]) -> None:
        for shard, run_id in run_ids.items():
            await self._redis.execute_ignoring_oom("SET", _make_key(shard), run_id)


def _make_key(shard: str) -> str:
    return f"{shard}run_id"
