"""A deployment to inject faults into: two API processes, a worker, Redis and a database."""

import subprocess
import time
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psycopg

from loadtest import faulty_arm
from loadtest.faulty_arm import BLOCKED_FILENAME, FAULT_FILENAME, FitFault
from tests.harness.database import import_clustered_ratings
from tests.harness.installation import Installation, make_click
from tests.harness.ports import LOOPBACK, reserve_port
from tests.harness.postgres_faults import run_pgbouncer
from tests.harness.scenarios import get_failing_checks
from tests.harness.servers import RedisServer, run_redis_cluster
from tests.harness.tcp_proxy import TcpProxy
from tests.harness.waiting import wait_until

FAULTY_ARM = "faulty"
RECOVERY_TIMEOUT_SECONDS = 90
SHORT_FIT_TIMEOUT_SECONDS = 15


class Need(Enum):
    """How a fault's deployment differs from the usual one."""

    CLUSTER = auto()
    REDIS_PROXY = auto()
    PGBOUNCER = auto()
    SMALL_DISK = auto()
    """It holds SQLite and the artifacts."""
    SHORT_FIT_TIMEOUT = auto()


class Deployment:
    def __init__(self, installation, *, redis, redis_proxy, postgres, database_url):
        """`redis` is the only server or one cluster node. `database_url` bypasses PgBouncer."""
        self.installation = installation
        self.redis = redis
        self.redis_proxy = redis_proxy
        self.postgres = postgres
        self.database_url = database_url
        self.traffic = None
        self.port = reserve_port()
        self.worker = None
        self.server = None

    def start(self):
        source = Path(faulty_arm.__file__).read_text()
        self.installation.install_plugin_arm(FAULTY_ARM, "FaultyArm", source)
        self._set_fit_fault(FitFault.NONE)
        import_clustered_ratings(self.installation)
        self.start_worker()
        self.start_api()

    def start_worker(self):
        self.worker = self.installation.start("worker")

    def start_api(self):
        self.server = self.installation.serve("--processes", 2, command="api", port=self.port)

    def start_standby_worker(self):
        standby = self.installation.start("worker")
        wait_until(lambda: "standing by" in standby.read_log(), RECOVERY_TIMEOUT_SECONDS)
        return standby

    def find_api_process(self):
        return self.server.process.find_children("API process")[0]

    def find_worker_process(self):
        return self.worker.find_children("worker")[0]

    def connect_to_postgres(self):
        return psycopg.connect(self.database_url)

    @contextmanager
    def inject_fit_fault(self, fault):
        self._set_fit_fault(fault)
        if fault is FitFault.BLOCK:
            wait_until((self.installation.directory / BLOCKED_FILENAME).exists)
        try:
            yield
        finally:
            self._set_fit_fault(FitFault.NONE)

    @contextmanager
    def block_worker_on_table(self, table):
        """Hold the worker inside the transaction that writes to `table`."""
        find_waiter = f"SELECT 1 FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted"
        with self.connect_to_postgres() as connection:
            connection.execute(f"LOCK TABLE {table} IN SHARE MODE")
            wait_until(lambda: connection.execute(find_waiter).fetchone())
            yield

    def measure_recovery(self):
        """Return the seconds until a click is attributed and a new epoch has fitted every arm."""
        started_at = time.monotonic()
        wait_until(
            self._has_recovered,
            RECOVERY_TIMEOUT_SECONDS,
            ignored_errors=[httpx.TransportError, AssertionError],  # `Server` asserts status 200
        )
        return time.monotonic() - started_at

    def _has_recovered(self):
        click = make_click(self.server.recommend(f"probe-{time.monotonic_ns()}"))
        return (
            self.server.send_feedback(click)["attributed"] == 1
            and self.server.end_epoch()["failures"] == {}
            and "worker" not in get_failing_checks(self.server.get_report())
        )

    def _set_fit_fault(self, fault):
        (self.installation.directory / FAULT_FILENAME).write_text(fault)


@contextmanager
def run_deployment(postgres, needs=()):
    """Yield a started `Deployment`."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        if Need.CLUSTER in needs:
            redis = stack.enter_context(run_redis_cluster())[0]
        else:
            redis = stack.enter_context(RedisServer("--dir", directory))
        database_url = None if Need.SMALL_DISK in needs else postgres.create_database()
        installation = Installation(
            directory,
            database_url=database_url,
            redis_url=redis.url,
            arms=f"{FAULTY_ARM},popularity,item_knn",
            epoch_seconds=2,
        )
        redis_proxy = None
        if Need.REDIS_PROXY in needs:
            redis_proxy = stack.enter_context(TcpProxy(redis.port))
            installation.settings["redis_url"] = f"redis://{LOOPBACK}:{redis_proxy.port}"
        if Need.PGBOUNCER in needs:
            installation.settings["database_url"] = stack.enter_context(run_pgbouncer(database_url))
        if Need.SMALL_DISK in needs:
            stack.enter_context(_mount_small_disk(installation.data_directory))
        if Need.SHORT_FIT_TIMEOUT in needs:
            installation.settings["fit_timeout_seconds"] = SHORT_FIT_TIMEOUT_SECONDS
        deployment = Deployment(
            stack.enter_context(installation),
            redis=redis,
            redis_proxy=redis_proxy,
            postgres=postgres,
            database_url=database_url,
        )
        deployment.start()
        yield deployment


@contextmanager
def _mount_small_disk(directory):
    """Mount a tmpfs, which requires root."""
    directory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", directory], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", directory], check=True)
