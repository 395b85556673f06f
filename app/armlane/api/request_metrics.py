"""The Prometheus histogram of the durations of requests with a body."""

from collections.abc import Collection
from functools import cache
from time import perf_counter
from typing import NamedTuple

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DURATION_BUCKETS_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Operation(NamedTuple):
    method: str
    path: str


@cache
def get_duration_histogram(path: str, status: int) -> Histogram:
    """Return the histogram with these labels. It is cached because `labels` takes a lock."""
    return _get_duration_family().labels(path, status)


@cache
def _get_duration_family() -> Histogram:
    # No registry: /metrics reads the files that all API processes write.
    return Histogram(
        name="armlane_request_seconds",
        documentation="Duration of requests with a body",
        labelnames=["path", "status"],
        buckets=DURATION_BUCKETS_SECONDS,
        registry=None,
    )


class RequestDurationMiddleware:
    """Records the time until the response starts, for `operations` only."""

    def __init__(self, app: ASGIApp, operations: Collection[Operation]) -> None:
        self._app = app
        self._operations = operations

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["method"], scope["path"]) not in self._operations:
            await self._app(scope, receive, send)
            return
        started_at = perf_counter()

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                histogram = get_duration_histogram(scope["path"], int(message["status"]))
                histogram.observe(perf_counter() - started_at)
            await send(message)

        await self._app(scope, receive, record_and_send)
