"""Every store that a running process needs, opened and closed together."""

from armlane.errors import InputError
from armlane.settings import Settings
from armlane.storage.artifacts.store import ArtifactStore
from armlane.storage.redis.connection import RedisConnection
from armlane.storage.redis.impression_queue import ImpressionQueue
from armlane.storage.redis.job_queue import JobQueue
from armlane.storage.redis.leader_lease import LeaderLease
from armlane.storage.redis.routing_cache import RoutingCache
from armlane.storage.redis.worker_status import WorkerStatusStore
from armlane.storage.sql.counters import Counter
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.history_repository import HistoryRepository
from armlane.storage.sql.import_repository import ImportRepository
from armlane.storage.sql.impression_repository import ImpressionRepository
from armlane.storage.sql.item_repository import ItemRepository
from armlane.storage.sql.metric_repository import MetricRepository
from armlane.storage.sql.rule_repository import RuleRepository
from armlane.storage.sql.session_repository import SessionRepository
from armlane.storage.sql.usage_repository import UsageRepository
from armlane.storage.sql.user_repository import UserRepository

BACKGROUND_SQL_TIMEOUT_SECONDS = 600.0


class StorageContainer:
    """SQL and artifact calls block, so async code runs them in a thread. Redis calls are async."""

    def __init__(
        self, settings: Settings, *, sql_timeout_seconds: float = BACKGROUND_SQL_TIMEOUT_SECONDS
    ) -> None:
        if settings.redis_url is None:
            raise InputError(
                "redis_url is not set. Set ARMLANE_REDIS_URL, "
                "or use `armlane serve`, which starts an embedded Redis"
            )
        self.database = Database.open(settings, sql_timeout_seconds)
        self.events = EventRepository(self.database)
        self.items = ItemRepository(self.database)
        self.rules = RuleRepository(self.database)
        self.users = UserRepository(self.database)
        self.imports = ImportRepository(self.database)
        self.metrics = MetricRepository(self.database, settings.attribution_windows)
        self.history = HistoryRepository(self.database)
        self.impressions = ImpressionRepository(self.database)
        self.epochs = EpochRepository(self.database)
        self.usage = UsageRepository(self.database)
        self.sessions = SessionRepository(self.database)

        self.artifacts = ArtifactStore(settings.data_dir / "models", settings.models_url)

        installation_id = self.database.read_counter(Counter.INSTALLATION_ID)
        self.redis = RedisConnection(settings.redis_url.get_secret_value(), installation_id)
        self.routing_cache = RoutingCache(self.redis)
        self.impression_queue = ImpressionQueue(self.redis, settings.attribution_seconds)
        self.leader_lease = LeaderLease(self.redis)
        self.jobs = JobQueue(self.redis)
        self.worker_status = WorkerStatusStore(self.redis, self.impression_queue)

    async def close(self) -> None:
        await self.redis.close()
        self.database.close()
