"""Rebuilds Redis from SQL when the two disagree, whichever of them has lost writes."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing, suppress

from armlane.common.clock import Clock
from armlane.storage.container import StorageContainer
from armlane.storage.redis.connection import CommandRejectedError
from armlane.storage.redis.restart_detector import RestartDetector
from armlane_worker.metric_aggregator import MetricAggregator

logger = logging.getLogger(__name__)


class RedisRecovery:
    def __init__(
        self,
        storage: StorageContainer,
        aggregator: MetricAggregator,
        *,
        attribution_seconds: float,
        clock: Clock,
        on_database_restored: Callable[[], None],
    ) -> None:
        self._storage = storage
        self._aggregator = aggregator
        self._attribution_seconds = attribution_seconds
        self._clock = clock
        self._on_database_restored = on_database_restored
        self._restart_detector = RestartDetector(storage.redis)

    async def reconcile_with_database(self) -> None:
        """An interrupted call is completed by the next, because the evidence is cleared last."""
        shards = await self._storage.impression_queue.get_shards()
        stale_shards = await self._restart_detector.find_stale_shards(shards)
        is_ahead = await self._is_ahead_of_database()
        if is_ahead:
            logger.warning("The database has lost its latest changes; rebuilding Redis from it")
            self._on_database_restored()
        if is_ahead or stale_shards:
            await self._rebuild_open_impressions()
            await self._restart_detector.mark_rebuilt(stale_shards)
        if is_ahead:
            await self._storage.routing_cache.reset_watermarks()

    async def _is_ahead_of_database(self) -> bool:
        # A watermark advances only after the commit, so SQL is read second.
        watermarks = await self._storage.routing_cache.get_watermarks()
        epoch = await asyncio.to_thread(self._storage.epochs.get_latest_epoch)
        log_sequence = await asyncio.to_thread(self._storage.events.get_latest_sequence)
        marked_epoch = max(watermarks.published_epoch, watermarks.required_epoch)
        return marked_epoch > (epoch.number if epoch else 0) or (
            watermarks.log_sequence > log_sequence
        )

    async def _rebuild_open_impressions(self) -> None:
        await self._storage.impression_queue.delete_all_open_impressions()
        # This moves the queued impressions to SQL, so that they are reopened too.
        await self._aggregator.aggregate_metrics(force_cache_update=True)
        # If Redis is full, feedback that names its impression is still attributed in SQL.
        with suppress(CommandRejectedError):
            await self._reopen_impressions()

    async def _reopen_impressions(self) -> None:
        window_start = self._clock() - self._attribution_seconds
        with closing(self._storage.impressions.stream_impressions(window_start)) as chunks:
            while impressions := await asyncio.to_thread(lambda: next(chunks, None)):
                await self._storage.impression_queue.reopen(impressions)
