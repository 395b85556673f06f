"""The composition root of an API process."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from numpy.random import Generator, default_rng

from armlane.common.clock import Clock
from armlane.common.periodic_tasks import run_in_background, run_periodically
from armlane.errors import ArmlaneError
from armlane.reporting.builder import ReportBuilder
from armlane.reporting.planning import ExperimentPlanner
from armlane.serving.activity_service import ActivityService
from armlane.serving.admin_service import AdminService
from armlane.serving.feedback_service import FeedbackService
from armlane.serving.health_service import HealthService
from armlane.serving.item_service import ItemService
from armlane.serving.recommendation_service import RecommendationService
from armlane.serving.remote_client import RemoteArmClient
from armlane.serving.rule_service import RuleService
from armlane.serving.state_sync import StateSynchroniser
from armlane.serving.user_service import UserService
from armlane.settings import Settings
from armlane.storage.api_keys import ApiKeys
from armlane.storage.container import StorageContainer
from armlane.storage.sql.usage_repository import SAMPLE_INTERVAL_SECONDS

POLL_INTERVAL_SECONDS = 1.0
SQL_TIMEOUT_SECONDS = 10.0
"""How long one statement can wait for PostgreSQL before its request gets a 503."""


class ServiceContainer:
    """The services that the HTTP endpoints call."""

    def __init__(
        self,
        settings: Settings,
        keys: ApiKeys,
        clock: Clock = time.time,
        rng: Generator | None = None,
    ) -> None:
        self.settings = settings
        self.keys = keys
        self.clock = clock
        self._storage = StorageContainer(settings, sql_timeout_seconds=SQL_TIMEOUT_SECONDS)
        self._remote_client = RemoteArmClient()
        report_builder = ReportBuilder(settings, self._storage.database, clock)

        self.synchroniser = StateSynchroniser(self._storage, default_rng(rng))
        self.recommendations = RecommendationService(
            self.synchroniser, self._storage.impression_queue, self._remote_client, clock
        )
        self.feedback = FeedbackService(
            self.synchroniser, self._storage, settings.attribution_windows, clock
        )
        self.items = ItemService(self.synchroniser, self._storage.items)
        self.rules = RuleService(self.synchroniser, self._storage.rules, clock)
        self.sessions = self._storage.sessions
        self.users = UserService(self.synchroniser, self._storage, settings.data_dir, clock)
        self.health = HealthService(self.synchroniser, self._storage, self._remote_client, clock)
        self.activity = ActivityService(self._storage, settings.significance, clock)
        planner = ExperimentPlanner(settings, self._storage.database, clock)
        self.admin = AdminService(
            self.synchroniser, self._storage, report_builder, planner, self.health
        )

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        """Keep the serving state synchronised within the context, then close the connections."""
        # The periodic poll reports the error, and retries.
        with suppress(ArmlaneError):
            await self.synchroniser.poll_database()
        polling = run_periodically(self.synchroniser.poll_database, POLL_INTERVAL_SECONDS)
        sampling = run_periodically(self.health.record_storage_size, SAMPLE_INTERVAL_SECONDS)
        async with run_in_background(polling, sampling):
            yield
        await self._remote_client.close()
        await self._storage.close()
