"""The health of the service, as the report, /metrics and the dashboard show it."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from armlane.common.clock import Clock
from armlane.errors import UnavailableError
from armlane.reporting import service_health
from armlane.reporting.schemas import Check
from armlane.serving.remote_client import RemoteArmClient
from armlane.serving.state_sync import StateSynchroniser
from armlane.storage.container import StorageContainer
from armlane.storage.redis.worker_status import WorkerStatus
from armlane.storage.sql.usage_repository import StorageUsage


class ServiceHealth(NamedTuple):
    checks: list[Check]
    worker_status: WorkerStatus | None
    storage_usage: StorageUsage | None
    """These two are None while their store is unavailable."""


class HealthService:
    def __init__(
        self,
        synchroniser: StateSynchroniser,
        storage: StorageContainer,
        remote_client: RemoteArmClient,
        clock: Clock,
    ) -> None:
        self._synchroniser = synchroniser
        self._storage = storage
        self._remote_client = remote_client
        self._clock = clock

    async def check_service(self, *, is_worker_responsive: bool) -> ServiceHealth:
        """An unavailable store is reported as a failed check, not raised."""
        usage = None
        with suppress(UnavailableError):
            usage = await asyncio.to_thread(self._storage.usage.get_usage, self._clock())
        status = None
        with suppress(UnavailableError):
            status = await self._storage.worker_status.get_status()

        now = self._clock()
        checks = [
            service_health.check_worker(is_responsive=is_worker_responsive),
            service_health.check_counting(status, now),
            service_health.check_epochs(status, now, is_worker_responsive=is_worker_responsive),
            service_health.check_storage(usage),
        ]
        if call_counts := self._get_remote_call_counts():
            checks.append(service_health.check_remote_arms(call_counts))
        return ServiceHealth(checks=checks, worker_status=status, storage_usage=usage)

    async def check_service_by_lease(self) -> ServiceHealth:
        """Like `check_service`, without waiting for a worker: one that holds the lease counts."""
        has_leader = False
        with suppress(UnavailableError):
            has_leader = await self._storage.leader_lease.has_leader()
        return await self.check_service(is_worker_responsive=has_leader)

    async def record_storage_size(self) -> None:
        await asyncio.to_thread(self._storage.usage.record_size, self._clock())

    def _get_remote_call_counts(self) -> dict[str, tuple[int, int]]:
        """Return this process's counts for each remote arm that is being served."""
        try:
            state = self._synchroniser.cached_state
        except UnavailableError:
            return {}
        counts_by_arm = self._remote_client.get_call_counts()
        return {
            arm: counts_by_arm.get(arm, (0, 0))
            for placement in state.epoch.plans
            for arm in state.get_remote_arms(placement)
        }
