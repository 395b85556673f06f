"""The Prometheus endpoint. The processes of one command share their metrics through a directory."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import nan
from typing import override

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.responses import PlainTextResponse

from armlane.api.dependencies import ServiceDependency
from armlane.errors import UnavailableError
from armlane.lifecycle.epoch import Epoch
from armlane.serving.admin_service import TotalsResult
from armlane.serving.health_service import ServiceHealth
from armlane.stats.counts import Totals

ARM_LABELS = ("placement", "arm")

router = APIRouter()


class InstallationCollector(Collector):
    """The metrics that have the same value in every process."""

    def __init__(self, epoch: Epoch, totals: TotalsResult) -> None:
        self._epoch = epoch
        self._totals = totals

    @override
    def collect(self) -> Iterator[Metric]:
        epoch = self._epoch
        failed_arms = {arm for plan in epoch.plans.values() for arm in plan.failures}
        yield GaugeMetricFamily("armlane_epoch", "The epoch that is serving", epoch.number)
        yield GaugeMetricFamily(
            "armlane_epoch_start_seconds", "The Unix time at which it started", epoch.started_at
        )
        yield GaugeMetricFamily(
            "armlane_failed_fits", "Arms whose latest fit failed", len(failed_arms)
        )
        yield GaugeMetricFamily(
            "armlane_worker_up", "Whether a worker responds", self._totals.is_worker_responsive
        )
        yield self._collect_shares()
        yield self._collect_totals("armlane_served", "Impressions", lambda totals: totals.served)
        yield self._collect_totals(
            "armlane_hits", "Impressions with a hit", lambda totals: totals.hits
        )
        yield self._collect_totals(
            "armlane_fallbacks", "Impressions with fallback items", lambda totals: totals.fallbacks
        )

    def _collect_shares(self) -> Metric:
        gauge = GaugeMetricFamily("armlane_share", "Fraction of traffic", labels=ARM_LABELS)
        for placement, plan in self._epoch.plans.items():
            for arm, share in plan.allocation.shares.items():
                gauge.add_metric([placement, arm], share)
        return gauge

    def _collect_totals(
        self, name: str, description: str, get_value: Callable[[Totals], int]
    ) -> Metric:
        counter = CounterMetricFamily(name, description, labels=ARM_LABELS)
        for placement, totals_by_arm in self._totals.by_placement.items():
            for arm, totals in totals_by_arm.items():
                counter.add_metric([placement, arm], get_value(totals))
        return counter


class HealthCollector(Collector):
    def __init__(self, health: ServiceHealth) -> None:
        self._health = health

    @override
    def collect(self) -> Iterator[Metric]:
        checks = GaugeMetricFamily(
            "armlane_check_ok",
            "1 if a check passes, 0 if it fails, NaN without data",
            labels=["check"],
        )
        for check in self._health.checks:
            checks.add_metric([check.name], check.ok if check.has_data else nan)
        yield checks
        if status := self._health.worker_status:
            yield GaugeMetricFamily(
                "armlane_queued_impressions", "Impressions not yet counted", status.queue_length
            )
        if usage := self._health.storage_usage:
            yield GaugeMetricFamily(
                "armlane_database_bytes", "The SQL database's size", usage.size_bytes
            )


@router.get("/metrics", operation_id="metrics", responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(services: ServiceDependency) -> PlainTextResponse:
    """Return the metrics in Prometheus's text format."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    is_worker_responsive = False
    # The request metrics and the checks matter most while storage is unavailable.
    with suppress(UnavailableError):
        totals = await services.admin.get_totals()
        is_worker_responsive = totals.is_worker_responsive
        registry.register(InstallationCollector(services.synchroniser.cached_state.epoch, totals))
    health = await services.health.check_service(is_worker_responsive=is_worker_responsive)
    registry.register(HealthCollector(health))
    return PlainTextResponse(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
