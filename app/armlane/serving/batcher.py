"""Request batching: concurrent requests share one round trip to Redis and one commit."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from armlane.errors import ErrorCode, UnavailableError

MAX_BATCH_SIZE = 256
MAX_QUEUE_LENGTH = 10_000
"""Beyond this, callers are refused immediately rather than answered too late."""

type BatchHandler[Request, Result] = Callable[
    [Sequence[Request]], Awaitable[Sequence[Result | Exception]]
]
"""Returns one result for each request, or an exception to raise for that request only.

If it raises anything but `UnavailableError`, it is called again for each request alone.
"""


class Batcher[Request, Result]:
    """Runs one batch at a time, made of the requests that arrived during the previous one.

    It never waits for a batch to fill, so it adds no latency to an idle service.
    """

    def __init__(self, handle_batch: BatchHandler[Request, Result]) -> None:
        self._handle_batch = handle_batch
        self._requests: list[Request] = []
        self._futures: list[asyncio.Future[Result]] = []
        self._drain_task: asyncio.Task[None] | None = None

    def submit(self, request: Request) -> asyncio.Future[Result]:
        if len(self._requests) >= MAX_QUEUE_LENGTH:
            raise UnavailableError(
                f"The service is overloaded: {MAX_QUEUE_LENGTH:,} requests are queued",
                code=ErrorCode.OVERLOADED,
            )
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._requests.append(request)
        self._futures.append(future)
        if self._drain_task is None:
            self._drain_task = loop.create_task(self._drain_queue())
        return future

    async def _drain_queue(self) -> None:
        while self._requests:
            requests = self._requests[:MAX_BATCH_SIZE]
            futures = self._futures[:MAX_BATCH_SIZE]
            del self._requests[:MAX_BATCH_SIZE]
            del self._futures[:MAX_BATCH_SIZE]
            await self._run_batch(requests, futures)
        self._drain_task = None

    async def _run_batch(
        self, requests: Sequence[Request], futures: Sequence[asyncio.Future[Result]]
    ) -> None:
        try:
            results = await self._handle_batch(requests)
        except UnavailableError as error:
            # Otherwise each queued batch would wait for a timeout of its own, one after another.
            futures = [*futures, *self._futures]
            self._requests.clear()
            self._futures.clear()
            results = [error] * len(futures)
        except Exception as error:
            if len(requests) > 1:
                # One request may be the cause, and must not fail the others.
                for request, future in zip(requests, futures, strict=True):
                    await self._run_batch([request], [future])
                return
            results = [error]
        for future, result in zip(futures, results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
