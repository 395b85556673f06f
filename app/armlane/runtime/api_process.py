"""An API process: the application and the dashboard, served by uvicorn."""

import gc
import socket
import sys
from collections.abc import Callable
from typing import override

import uvicorn

from armlane.api.app import create_app
from armlane.api.http_protocol import HttpProtocol
from armlane.dashboard.routes import router as dashboard_router
from armlane.serving.container import ServiceContainer
from armlane.settings import Settings
from armlane.storage.api_keys import ApiKeys

KEEP_ALIVE_SECONDS = 75
"""Longer than a proxy's idle timeout, so that the proxy never writes to a closed connection."""
GRACEFUL_SHUTDOWN_SECONDS = 10
GIL_SWITCH_SECONDS = 0.0005
"""A tenth of the default. Each handover between the event loop and a thread can take this long."""


def serve_api(
    settings: Settings, keys: ApiKeys, listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    """Answer requests on `listener` until SIGTERM."""
    config = uvicorn.Config(
        create_app(ServiceContainer(settings, keys), dashboard_router),
        http=HttpProtocol,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACEFUL_SHUTDOWN_SECONDS,
    )
    _Server(config, on_ready).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_ready = on_ready

    @override
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # The application's objects are permanent, so collections can skip them.
        sys.setswitchinterval(GIL_SWITCH_SECONDS)
        self._on_ready()
