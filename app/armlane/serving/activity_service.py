"""What has been served over time: by placement, by experiment, by item and by user."""

import asyncio

from armlane.common.clock import Clock
from armlane.reporting.lift_history import LiftHistory, load_lift_history
from armlane.reporting.schemas import Report
from armlane.reporting.traffic_history import TrafficHistory
from armlane.storage.container import StorageContainer
from armlane.storage.sql.activity_repository import ActivityRepository, ItemActivity

RECENT_USER_COUNT = 20


class ActivityService:
    def __init__(self, storage: StorageContainer, significance: float, clock: Clock) -> None:
        self._storage = storage
        self._repository = ActivityRepository(storage.database)
        self._significance = significance
        self._clock = clock

    async def get_traffic_history(self, placement: str, seconds: float) -> TrafficHistory:
        """Return the last `seconds`, or the time since the first epoch if that is shorter."""
        return await asyncio.to_thread(self._load_traffic_history, placement, seconds)

    async def get_lift_history(self, report: Report) -> LiftHistory:
        database = self._storage.database
        return await asyncio.to_thread(load_lift_history, database, report, self._significance)

    async def get_item_activity(self, item_id: str) -> ItemActivity:
        return await asyncio.to_thread(self._repository.get_item_activity, item_id)

    async def list_recent_users(self) -> dict[str, float]:
        return await asyncio.to_thread(self._repository.list_recent_users, RECENT_USER_COUNT)

    def _load_traffic_history(self, placement: str, seconds: float) -> TrafficHistory:
        now = self._clock()
        first_epoch = self._storage.epochs.get_last_ended_epoch(now - seconds) + 1
        plans = self._storage.epochs.list_experiment_plans(placement)
        return TrafficHistory.from_epochs(
            self._repository.list_epoch_traffic(placement, first_epoch),
            [plan.config.experiment for plan in plans],
            start=now - seconds,
            end=now,
        )
