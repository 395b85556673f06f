"""Background tasks that run for the lifetime of a process and survive their own errors."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any

from armlane.errors import ArmlaneError

logger = logging.getLogger(__name__)

EXPECTED_ERROR_RETRY_SECONDS = 0.5
UNEXPECTED_ERROR_RETRY_SECONDS = 5.0


async def run_periodically(
    task: Callable[[], Awaitable[object]], interval_seconds: float = 0
) -> None:
    """Call `task` until cancelled. Consecutive identical errors are logged once."""
    previous_message = None
    while True:
        try:
            await task()
        except ArmlaneError as error:
            if str(error) != previous_message:
                logger.warning("%s", error)
            previous_message = str(error)
            await asyncio.sleep(EXPECTED_ERROR_RETRY_SECONDS)
        except Exception:
            logger.exception("Unexpected error in a periodic task; retrying")
            await asyncio.sleep(UNEXPECTED_ERROR_RETRY_SECONDS)
        else:
            previous_message = None
            await asyncio.sleep(interval_seconds)


@asynccontextmanager
async def run_in_background(*coroutines: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `coroutines` as tasks, and cancel them when the context exits."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        yield
    finally:
        await _cancel_tasks(tasks)


class TaskPool:
    """Tasks that are started on demand. Unlike in a `TaskGroup`, an error is only logged."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start_task[T](self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._finish_task)
        return task

    async def cancel_tasks(self) -> None:
        await _cancel_tasks(self._tasks)

    def _finish_task(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, ArmlaneError):
            logger.warning("%s", error)
        elif error is not None:
            logger.error("Unexpected error in a background task", exc_info=error)


async def _cancel_tasks(tasks: Iterable[asyncio.Task[Any]]) -> None:
    # A library's own timeout can swallow one cancellation, so cancel until all have ended.
    while tasks := [task for task in tasks if task.cancel()]:
        await asyncio.wait(tasks, timeout=0.1)
