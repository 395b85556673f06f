"""The main function of each kind of child process.

The parent imports this module to refer to the functions. Each imports its implementation only
when it runs, so the parent never loads the server, the worker or Redis's client.
"""

import os
import signal
import socket
from pathlib import Path

from armlane.runtime.supervisor import ParentPipe
from armlane.settings import Settings
from armlane.storage.api_keys import ApiKeys

# API processes on the same machine have priority, then the worker, then the trainers.
WORKER_NICENESS = 5
TRAINER_NICENESS = 10
REDIS_CHECK_SECONDS = 0.5


def run_api(parent: ParentPipe, settings: Settings, keys: ApiKeys, listener: socket.socket) -> None:
    from armlane.runtime.api_process import serve_api

    parent.terminate_on_close()
    serve_api(settings, keys, listener, on_ready=parent.report_ready)


def run_worker(parent: ParentPipe, settings: Settings, worker_id: str) -> None:
    from armlane.runtime.worker_process import serve_worker

    parent.terminate_on_close()
    os.nice(WORKER_NICENESS)
    serve_worker(settings, worker_id, on_ready=parent.report_ready)


def run_trainer(parent: ParentPipe, settings: Settings) -> None:
    from armlane.runtime.worker_process import serve_trainer

    parent.terminate_on_close()
    os.nice(TRAINER_NICENESS)
    serve_trainer(settings, on_ready=parent.report_ready)


def run_redis(parent: ParentPipe, socket_path: Path) -> None:
    from armlane.storage.redis.embedded import start_embedded_redis

    # Redis inherits the mask, so it survives a signal to the process group, and the worker can
    # drain the impression queue before it exits.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    with start_embedded_redis(socket_path) as redis:
        parent.report_ready(redis.description)
        while redis.is_running():
            if parent.wait_until_closed(timeout=REDIS_CHECK_SECONDS):
                break
