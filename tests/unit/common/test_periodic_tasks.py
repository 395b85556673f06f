import asyncio
from contextlib import suppress

import pytest

from armlane.common import periodic_tasks
from armlane.common.periodic_tasks import TaskPool, run_in_background, run_periodically
from armlane.errors import UnavailableError

pytestmark = pytest.mark.anyio


async def test_repeated_error_is_logged_once_until_a_run_succeeds(monkeypatch, caplog):
    monkeypatch.setattr(periodic_tasks, "EXPECTED_ERROR_RETRY_SECONDS", 0)
    outage = UnavailableError("Redis is unavailable")
    errors = iter([outage, outage, None, outage, asyncio.CancelledError()])

    async def run_task():
        if error := next(errors):
            raise error

    with suppress(asyncio.CancelledError):
        await run_periodically(run_task)

    assert caplog.messages == ["Redis is unavailable"] * 2


async def test_task_that_swallows_one_cancellation_is_still_stopped():
    started = asyncio.Event()
    stopped = asyncio.Event()

    async def swallow_cancellation():
        started.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    async with run_in_background(swallow_cancellation()):
        await started.wait()

    assert stopped.is_set()


async def test_error_of_a_pooled_task_is_logged_and_spares_the_others(caplog):
    async def fail():
        raise UnavailableError("Redis is unavailable")

    pool = TaskPool()
    waiting_task = pool.start_task(asyncio.Event().wait())
    await asyncio.wait([pool.start_task(fail())])
    assert (caplog.messages, waiting_task.done()) == (["Redis is unavailable"], False)
    await pool.cancel_tasks()
    assert waiting_task.cancelled()
