"""The worker process and the trainer processes."""

import asyncio
import os
import signal
import time
from collections.abc import Callable

import uvloop

from armlane.errors import UnavailableError
from armlane.settings import Settings
from armlane.storage.container import StorageContainer
from armlane_worker.trainer import process_training_jobs
from armlane_worker.worker import Worker


def serve_worker(settings: Settings, worker_id: str, on_ready: Callable[[], None]) -> None:
    """Run until SIGTERM, then drain the impression queue and release the lease."""
    uvloop.run(_run_worker(settings, worker_id, on_ready))


def serve_trainer(settings: Settings, on_ready: Callable[[], None]) -> None:
    """Run until a fit times out or SIGTERM interrupts it. The worker resubmits the latter."""
    storage = StorageContainer(settings)
    on_ready()
    uvloop.run(_run_trainer(storage, settings.fit_timeout_seconds))


def check_worker(settings: Settings) -> None:
    """Raise `UnavailableError` unless some worker holds the lease."""
    if not uvloop.run(_has_leader(settings)):
        raise UnavailableError("No worker is running")


async def _run_worker(settings: Settings, worker_id: str, on_ready: Callable[[], None]) -> None:
    storage = StorageContainer(settings)
    try:
        async with Worker(settings, storage, worker_id, clock=time.time).run_loops():
            stop_event = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop_event.set)
            on_ready()
            await stop_event.wait()
    finally:
        await storage.close()


async def _run_trainer(storage: StorageContainer, timeout_seconds: float) -> None:
    await process_training_jobs(storage, timeout_seconds)
    os._exit(1)  # A normal exit would wait for the thread of the fit that timed out.


async def _has_leader(settings: Settings) -> bool:
    storage = StorageContainer(settings)
    try:
        return await storage.leader_lease.has_leader()
    finally:
        await storage.close()
