"""Moves impressions from Redis to SQL, credits their hits, and caches the totals."""

import asyncio
import logging
from collections.abc import Sequence

from armlane.common.clock import Clock
from armlane.data.impressions import Impression
from armlane.errors import UnstorableError
from armlane.storage.container import StorageContainer
from armlane.storage.redis.impression_queue import QueuedBatch

logger = logging.getLogger(__name__)

IMPRESSIONS_PER_COMMIT = 2000

_RECORD_ERRORS = (UnstorableError, ArithmeticError, LookupError, TypeError, ValueError)
"""What one impression can cause. Any other error, such as a missing privilege, keeps it queued."""


class MetricAggregator:
    """Its caller runs one method at a time."""

    def __init__(self, storage: StorageContainer, clock: Clock) -> None:
        self._storage = storage
        self._clock = clock

    async def aggregate_metrics(self, *, force_cache_update: bool = False) -> None:
        """Count every impression and event that was acknowledged before this call.

        The cached totals are updated if anything was new, or with `force_cache_update`.
        """
        # An impression is queued before its user can respond to it. So, once the queue has
        # been drained after this read, each hit up to `log_sequence` has its impression in SQL.
        log_sequence = await asyncio.to_thread(self._storage.events.get_latest_sequence)
        has_new_impressions = await self._drain_queue()
        has_new_events = await asyncio.to_thread(self._storage.metrics.credit_hits, log_sequence)
        if has_new_impressions or has_new_events or force_cache_update:
            totals = await asyncio.to_thread(self._storage.metrics.get_totals)
            await self._storage.routing_cache.set_totals(totals)
        await self._report_progress()

    async def _drain_queue(self) -> bool:
        """Move the impressions that are queued at the start. Return whether there were any."""
        queue = self._storage.impression_queue
        lengths = {shard: await queue.get_length(shard) for shard in await queue.get_shards()}
        for shard, length in lengths.items():
            await self._drain_shard(shard, length)
        return any(lengths.values())

    async def _drain_shard(self, shard: str, remaining_count: int) -> None:
        queue = self._storage.impression_queue
        while remaining_count > 0:
            batch = await queue.peek_batch(shard, IMPRESSIONS_PER_COMMIT)
            if batch is None:
                return
            # Recording is idempotent, so a crash before the removal counts nothing twice.
            failures = await asyncio.to_thread(self._record_batch, batch)
            if await queue.remove_batch(batch):
                remaining_count -= batch.record_count
                await self._report_set_aside(failures)
                await self._report_progress()

    def _record_batch(self, batch: QueuedBatch) -> list[str]:
        """Return one reason for each record that cannot be stored."""
        failures = ["it cannot be decoded"] * (batch.record_count - len(batch.impressions))
        latest_epoch = self._storage.epochs.get_latest_epoch()
        latest_number = latest_epoch.number if latest_epoch else 0
        impressions = []
        for impression in batch.impressions:
            if impression.epoch in range(1, latest_number + 1):
                impressions.append(impression)
            else:
                failures.append(f"the database has no epoch {impression.epoch}")
        return failures + self._record_impressions(impressions)

    def _record_impressions(self, impressions: Sequence[Impression]) -> list[str]:
        """Store all that can be stored, by bisection. Return the error of each of the others."""
        try:
            # A Redis that has loaded a snapshot holds impressions that were erased after it.
            kept_impressions = self._storage.users.drop_erased_impressions(impressions)
            self._storage.metrics.record_impressions(kept_impressions)
        except _RECORD_ERRORS as error:
            if len(impressions) <= 1:
                return [f"{type(error).__name__}: {error}"] * len(impressions)
        else:
            return []
        middle = len(impressions) // 2
        halves = (impressions[:middle], impressions[middle:])
        return [failure for half in halves for failure in self._record_impressions(half)]

    async def _report_set_aside(self, failures: Sequence[str]) -> None:
        if not failures:
            return
        logger.warning("Set aside %d impressions. The last: %s", len(failures), failures[-1])
        await self._storage.worker_status.add_set_aside(len(failures), failures[-1], self._clock())

    async def _report_progress(self) -> None:
        await self._storage.worker_status.update_status(
            counted_at=self._clock(), counting_error=None
        )
