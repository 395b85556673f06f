"""The worker's loops: renew the lease, aggregate metrics, take requests, and end epochs."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from armlane.common.clock import Clock
from armlane.common.periodic_tasks import TaskPool, run_in_background, run_periodically
from armlane.errors import ArmlaneError, UnavailableError
from armlane.lifecycle.commands import Command
from armlane.lifecycle.epoch import Epoch
from armlane.settings import Settings
from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.storage.container import StorageContainer
from armlane.storage.redis.leader_lease import LEASE_SECONDS
from armlane.storage.redis.messages import (
    AggregateMetricsRequest,
    ApplyCommandRequest,
    EndEpochRequest,
    EpochRequest,
)
from armlane_worker.epoch_builder import EpochTransition
from armlane_worker.epoch_publisher import EpochPublisher
from armlane_worker.metric_aggregator import MetricAggregator
from armlane_worker.redis_recovery import RedisRecovery
from armlane_worker.retention import delete_expired_records
from armlane_worker.triggers import TriggerDetector

logger = logging.getLogger(__name__)

LEASE_RENEWAL_SECONDS = 1
TRIGGER_CHECK_SECONDS = 1
START_UP_TRAINING_SECONDS = 30
"""How long start-up waits for an epoch that is due, if an earlier one can serve meanwhile."""
COMMAND_AGGREGATION_SECONDS = 0.5
"""How long a command waits for the latest counts, so that a backlog cannot delay it."""


class Worker:
    """Only the leader works. Other workers stand by, and take over when its lease expires."""

    def __init__(
        self, settings: Settings, storage: StorageContainer, worker_id: str, clock: Clock
    ) -> None:
        """A worker that restarts with the same `worker_id` regains its lease immediately."""
        self._settings = settings
        self._storage = storage
        self._worker_id = worker_id
        self._clock = clock
        self._aggregator = MetricAggregator(storage, clock)
        self._publisher = EpochPublisher(settings.routing, storage, clock)
        self._triggers = TriggerDetector(settings, storage, clock)
        self._recovery = RedisRecovery(
            storage,
            self._aggregator,
            attribution_seconds=settings.attribution_seconds,
            clock=clock,
            on_database_restored=self._publisher.discard_training,
        )
        self._tasks = TaskPool()
        self._leadership = asyncio.Event()
        self._aggregation_lock = asyncio.Lock()
        self._schedule_lock = asyncio.Lock()
        self._last_pruned_epoch: Epoch | None = None

    @asynccontextmanager
    async def run_loops(self) -> AsyncIterator[None]:
        """On entry there is an epoch to serve, unless another worker is the leader."""
        try:
            await self._renew_lease()
            async with run_in_background(
                run_periodically(self._renew_lease, LEASE_RENEWAL_SECONDS),
                run_periodically(self._process_metrics),
                run_periodically(self._dispatch_epoch_request),
            ):
                await self._start_up()
                async with run_in_background(
                    run_periodically(self._run_schedule, TRIGGER_CHECK_SECONDS)
                ):
                    yield
        finally:
            await self._tasks.cancel_tasks()
            await self._resign_leadership()

    async def _start_up(self) -> None:
        # The lease of a worker that was killed remains until it expires.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._leadership.wait(), LEASE_SECONDS + LEASE_RENEWAL_SECONDS)
        if not self._leadership.is_set():
            logger.info("Another worker is the leader; standing by")
            return
        if await self._get_latest_epoch() is None:
            await self._run_schedule()
            return
        first_run = self._tasks.start_task(self._run_schedule())
        done, _ = await asyncio.wait([first_run], timeout=START_UP_TRAINING_SECONDS)
        if done:
            # The existing epoch can serve until the schedule succeeds.
            with suppress(UnavailableError, CorruptArtifactError):
                first_run.result()

    async def _resign_leadership(self) -> None:
        if self._leadership.is_set():
            with suppress(UnavailableError):
                await self._aggregate_metrics()
                await self._storage.leader_lease.release(self._worker_id)

    async def _renew_lease(self) -> None:
        is_leader = False
        try:
            await self._storage.redis.probe()
            is_leader = await self._storage.leader_lease.acquire(self._worker_id)
        finally:
            if is_leader:
                self._leadership.set()
            else:
                self._leadership.clear()
        if is_leader:
            await self._storage.worker_status.update_status(
                training_started_at=self._publisher.training_started_at
            )

    async def _process_metrics(self) -> None:
        await self._leadership.wait()
        # The wait for a job also sets the pace of this loop.
        had_job = await self._storage.jobs.process_next_job("metrics", self._handle_metrics_request)
        if not had_job:
            await self._aggregate_metrics()

    async def _handle_metrics_request(self, _request: AggregateMetricsRequest) -> None:
        await self._aggregate_metrics(force_cache_update=True)

    async def _aggregate_metrics(self, *, force_cache_update: bool = False) -> None:
        async with self._aggregation_lock, self._report_errors("counting_error"):
            await self._recovery.reconcile_with_database()
            await self._aggregator.aggregate_metrics(force_cache_update=force_cache_update)

    async def _dispatch_epoch_request(self) -> None:
        """Handle requests concurrently, so that a command never waits for another's training."""
        await self._leadership.wait()
        jobs = self._storage.jobs
        if job := await jobs.take_job("epochs"):
            self._tasks.start_task(jobs.process_job(job, self._handle_epoch_request))

    async def _handle_epoch_request(self, request: EpochRequest) -> Epoch:
        match request:
            case EndEpochRequest(settle=settle, note=note):
                transition = EpochTransition(trigger="request", settle=settle, note=note)
            case ApplyCommandRequest(command=command, note=note):
                transition = EpochTransition(trigger="change", command=command, note=note)
        return await self._publish_epoch(transition)

    async def _run_schedule(self) -> None:
        """End the epoch if a trigger is due, then apply retention."""
        await self._leadership.wait()
        async with self._schedule_lock, self._report_errors("epoch_error"):
            epoch = await self._end_epoch_if_due()
            if epoch and epoch != self._last_pruned_epoch:
                await asyncio.to_thread(
                    delete_expired_records, self._settings, self._storage, epoch, self._clock()
                )
                self._last_pruned_epoch = epoch
        await self._storage.worker_status.update_status(
            scheduled_at=self._clock(), epoch_error=None
        )

    async def _end_epoch_if_due(self) -> Epoch | None:
        """Return the latest epoch."""
        is_training = self._publisher.training_started_at is not None
        epoch = await self._get_latest_epoch()
        if epoch:
            await self._storage.routing_cache.advance_published_epoch(epoch.number)
        if is_training:
            return epoch
        if trigger := await asyncio.to_thread(self._triggers.detect_trigger, epoch):
            return await self._publish_epoch(EpochTransition(trigger=trigger))
        return epoch

    async def _publish_epoch(self, transition: EpochTransition) -> Epoch:
        await self._wait_for_counts(transition.command)
        epoch = await self._publisher.publish_epoch(transition)
        await self._storage.routing_cache.advance_published_epoch(epoch.number)
        return epoch

    async def _wait_for_counts(self, command: Command | None) -> None:
        """If counting fails or is late, the epoch is allocated from the counts that SQL has."""
        if command and command.pin:
            return  # Its shares do not depend on the counts.
        aggregation = self._tasks.start_task(self._aggregate_metrics())
        await asyncio.wait([aggregation], timeout=COMMAND_AGGREGATION_SECONDS if command else None)

    @asynccontextmanager
    async def _report_errors(self, status_field: str) -> AsyncIterator[None]:
        """Store any error in that field of `WorkerStatus`, and raise it."""
        try:
            yield
        except Exception as error:
            message = f"The worker raised {type(error).__name__}; see its log"
            if isinstance(error, ArmlaneError):
                message = str(error)
            with suppress(UnavailableError):
                await self._storage.worker_status.update_status(**{status_field: message})
            raise

    async def _get_latest_epoch(self) -> Epoch | None:
        return await asyncio.to_thread(self._storage.epochs.get_latest_epoch)
