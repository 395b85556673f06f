"""Starts the service's processes in dependency order."""

import logging
import os
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout
from pydantic import SecretStr

from armlane.errors import InputError
from armlane.runtime.entry_points import run_api, run_redis, run_trainer, run_worker
from armlane.runtime.logging_config import configure_logging
from armlane.runtime.supervisor import EntryPoint, Supervisor
from armlane.settings import Settings
from armlane.storage.api_keys import KEYS_FILENAME, ApiKeys, load_keys

logger = logging.getLogger(__name__)

LOCK_TIMEOUT_SECONDS = 3
REDIS_URL_FILENAME = "redis.url"
"""In the data directory, while `armlane serve` runs an embedded Redis."""


@dataclass(frozen=True)
class RunningService:
    url: str
    keys: ApiKeys
    redis_description: str
    supervisor: Supervisor


def serve_until_stopped(settings: Settings, *, has_worker: bool) -> None:
    """Run the API processes, and with `has_worker` the worker too, until SIGINT or SIGTERM."""
    configure_logging(is_json=settings.log_format == "json")
    with exit_on_signal(), start_service(settings, has_worker=has_worker) as service:
        database = "the configured database" if settings.database_url else "SQLite"
        logger.info("Serving at %s, on %s and %s", service.url, database, service.redis_description)
        logger.info("The dashboard is at %s/dashboard", service.url)
        if not (settings.api_key and settings.admin_key):
            logger.info("The keys are in %s", settings.data_dir / KEYS_FILENAME)
        service.supervisor.supervise_children()


def work_until_stopped(settings: Settings) -> None:
    """Run the worker and its trainers until SIGINT or SIGTERM."""
    configure_logging(is_json=settings.log_format == "json")
    settings.create_data_directory()
    with exit_on_signal(), Supervisor() as supervisor:
        _start_worker(supervisor, settings)
        supervisor.supervise_children()


@contextmanager
def exit_on_signal() -> Iterator[None]:
    """Leave the block, without an exception, on SIGINT or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def start_service(settings: Settings, *, has_worker: bool = True) -> Iterator[RunningService]:
    """Enter the block once requests are being answered. With `port=0`, any free port is used."""
    with Supervisor() as supervisor:
        listener = supervisor.enter_context(bind_socket(settings.host, settings.port))
        settings.create_data_directory()
        keys = load_keys(settings)
        runtime_directory = supervisor.enter_context(TemporaryDirectory(prefix="armlane-"))
        # prometheus_client reads it on import, so it must be set before the first child starts.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = runtime_directory

        redis_description = "the configured Redis"
        if has_worker and settings.redis_url is None:
            supervisor.enter_context(_lock_data_directory(settings.data_dir))
            socket_path = Path(runtime_directory, "redis")
            redis = supervisor.start_child(
                "embedded Redis", partial(run_redis, socket_path=socket_path)
            )
            redis_description = redis.wait_until_ready()
            url_path = settings.data_dir / REDIS_URL_FILENAME
            url_path.write_text(f"unix://{socket_path}")
            supervisor.callback(url_path.unlink, missing_ok=True)
            settings = resolve_redis_url(settings)
        if has_worker:
            _start_worker(supervisor, settings)
        api_entry_point = partial(run_api, settings=settings, keys=keys, listener=listener)
        _start_children(supervisor, "API process", api_entry_point, count=settings.processes)

        yield RunningService(
            url=_format_url(settings.host, port=listener.getsockname()[1]),
            keys=keys,
            redis_description=redis_description,
            supervisor=supervisor,
        )


def resolve_redis_url(settings: Settings) -> Settings:
    """Return `settings` with the URL of the running embedded Redis, if they have no other."""
    url_path = settings.data_dir / REDIS_URL_FILENAME
    if settings.redis_url or not url_path.is_file():
        return settings
    return settings.model_copy(update={"redis_url": SecretStr(url_path.read_text())})


@contextmanager
def bind_socket(host: str, port: int) -> Iterator[socket.socket]:
    """Bind without listening, so that connections are refused until a server can answer them."""
    family = socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}") from None
        yield listener


def _start_worker(supervisor: Supervisor, settings: Settings) -> None:
    # The trainers start first, because the worker is not ready until an epoch is published.
    trainer_entry_point = partial(run_trainer, settings=settings)
    _start_children(supervisor, "trainer", trainer_entry_point, count=settings.fitters)
    worker_entry_point = partial(run_worker, settings=settings, worker_id=secrets.token_hex())
    _start_children(supervisor, "worker", worker_entry_point, count=1)


def _start_children(supervisor: Supervisor, name: str, entry_point: EntryPoint, count: int) -> None:
    """Start `count` processes concurrently, and wait until all are ready."""
    children = [supervisor.start_child(name, entry_point) for _ in range(count)]
    for child in children:
        child.wait_until_ready()


@contextmanager
def _lock_data_directory(data_directory: Path) -> Iterator[None]:
    """Two services with an embedded Redis each would not share impressions or the lease."""
    try:
        lock = FileLock(data_directory / "serve.lock").acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except Timeout:
        raise InputError(f"Another `armlane serve` is using {data_directory}") from None
    with lock:
        yield


def _format_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if _is_ipv6(host) else f"http://{host}:{port}"


def _is_ipv6(host: str) -> bool:
    return ":" in host
