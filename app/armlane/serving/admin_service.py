"""The operations of the admin API and the dashboard: changing the plans and reading the results."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from armlane.errors import ArmlaneError, UnavailableError
from armlane.lifecycle.commands import Command
from armlane.lifecycle.epoch import Epoch
from armlane.lifecycle.placement_config import Experiment, ExperimentSpec
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.value_cap import choose_value_cap
from armlane.reporting.builder import ReportBuilder
from armlane.reporting.planning import DurationEstimate, ExperimentPlanner, PlanningQuery
from armlane.reporting.schemas import Report
from armlane.serving.health_service import HealthService, ServiceHealth
from armlane.serving.state_sync import StateSynchroniser
from armlane.stats.counts import ArmCounts, TotalsByPlacement
from armlane.storage.container import StorageContainer
from armlane.storage.redis.messages import (
    AggregateMetricsRequest,
    ApplyCommandRequest,
    EndEpochRequest,
    EpochRequest,
)

AGGREGATION_TIMEOUT_SECONDS = 5.0


class TotalsResult(NamedTuple):
    by_placement: TotalsByPlacement
    is_worker_responsive: bool
    """If true, the totals are exact as of the call. Otherwise they are as a worker left them."""


class AdminService:
    def __init__(
        self,
        synchroniser: StateSynchroniser,
        storage: StorageContainer,
        report_builder: ReportBuilder,
        planner: ExperimentPlanner,
        health: HealthService,
    ) -> None:
        self._synchroniser = synchroniser
        self._storage = storage
        self._report_builder = report_builder
        self._planner = planner
        self._health = health

    async def get_plan(self, placement: str) -> Plan:
        state = await self._synchroniser.get_current_state()
        return state.epoch.get_plan(placement)

    async def require_placement(self, placement: str) -> None:
        """Raise InputError if `placement` is not being served."""
        await self.get_plan(placement)

    async def end_epoch(self, *, settle: bool = False, note: str | None = None) -> Epoch:
        """Retrain every arm, and return the next epoch once it is serving."""
        return await self._request_epoch(EndEpochRequest(settle=settle, note=note))

    async def apply_command(self, command: Command, note: str | None = None) -> Epoch:
        """Return the epoch that applies `command`, once it is serving."""
        if command.experiment and command.experiment.needs_value_cap:
            command = await self._add_value_cap(command, command.experiment)
        return await self._request_epoch(ApplyCommandRequest(command=command, note=note))

    async def list_epochs(self, placement: str, limit: int, before: int | None) -> list[Epoch]:
        """Return those of the last `limit` epochs that have `placement`, newest first."""
        epochs = await asyncio.to_thread(self._storage.epochs.list_epochs, limit, before)
        return [epoch for epoch in epochs if placement in epoch.plans]

    async def list_experiments(self, placement: str) -> list[Experiment]:
        """Return the placement's experiments, newest first."""
        plans = await asyncio.to_thread(self._storage.epochs.list_experiment_plans, placement)
        if not plans:
            plans = [await self.get_plan(placement)]
        return [plan.config.experiment for plan in plans]

    async def list_counts(
        self, placement: str, first_epoch: int, last_epoch: int
    ) -> list[ArmCounts]:
        repository = self._storage.metrics
        return await asyncio.to_thread(repository.list_counts, placement, first_epoch, last_epoch)

    async def build_report(
        self, placement: str, experiment_number: int | None, control: str | None
    ) -> Report:
        health = await self._check_service()
        return await asyncio.to_thread(
            self._report_builder.build_report,
            placement,
            experiment_number=experiment_number,
            control=control,
            service_checks=health.checks,
        )

    async def build_reports(self, placements: Sequence[str]) -> list[Report]:
        """Report each placement's running experiment. The worker is awaited only once."""
        health = await self._check_service()
        build_report = partial(self._report_builder.build_report, service_checks=health.checks)
        return [await asyncio.to_thread(build_report, placement) for placement in placements]

    async def estimate_duration(self, query: PlanningQuery) -> DurationEstimate:
        state = await self._synchroniser.get_current_state()
        return await asyncio.to_thread(self._planner.estimate_duration, query, state.epoch)

    async def get_totals(self) -> TotalsResult:
        is_worker_responsive = await self._aggregate_metrics()
        totals = None
        if is_worker_responsive:
            with suppress(UnavailableError):
                totals = await self._storage.routing_cache.get_totals()
        if not totals:
            totals = await asyncio.to_thread(self._storage.metrics.get_totals)
        return TotalsResult(by_placement=totals, is_worker_responsive=is_worker_responsive)

    async def _check_service(self) -> ServiceHealth:
        is_worker_responsive = await self._aggregate_metrics()
        return await self._health.check_service(is_worker_responsive=is_worker_responsive)

    async def _add_value_cap(self, command: Command, spec: ExperimentSpec) -> Command:
        buyer_totals = await asyncio.to_thread(self._storage.metrics.list_buyer_totals)
        capped_spec = spec.model_copy(update={"value_cap": choose_value_cap(buyer_totals)})
        return command.model_copy(update={"experiment": capped_spec})

    async def _request_epoch(self, request: EpochRequest) -> Epoch:
        epoch = await self._storage.jobs.submit(request)
        await self._synchroniser.require_epoch(epoch)
        return epoch

    async def _aggregate_metrics(self) -> bool:
        """Have the worker count everything acknowledged so far, and return whether it did."""
        try:
            if not await self._storage.leader_lease.has_leader():
                return False
            async with asyncio.timeout(AGGREGATION_TIMEOUT_SECONDS):
                await self._storage.jobs.submit(AggregateMetricsRequest())
        except ArmlaneError, TimeoutError:
            return False
        return True
