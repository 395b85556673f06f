import asyncio
from unittest.mock import AsyncMock

import pytest

from armlane.errors import InputError, UnavailableError
from armlane.serving.batcher import Batcher

pytestmark = pytest.mark.anyio


async def double_numbers(numbers):
    await asyncio.sleep(0)
    return [2 * number for number in numbers]


async def test_requests_that_arrive_during_batch_share_next_batch():
    handle_batch = AsyncMock(side_effect=double_numbers)
    batcher = Batcher(handle_batch)
    futures = [batcher.submit(1)]
    await asyncio.sleep(0)
    futures += [batcher.submit(2), batcher.submit(3)]
    assert await asyncio.gather(*futures) == [2, 4, 6]
    assert [call.args[0] for call in handle_batch.call_args_list] == [[1], [2, 3]]


async def test_batch_size_is_capped():
    handle_batch = AsyncMock(side_effect=double_numbers)
    batcher = Batcher(handle_batch)
    await asyncio.gather(*map(batcher.submit, range(300)))
    assert [len(call.args[0]) for call in handle_batch.call_args_list] == [256, 44]


async def test_cancelled_request_does_not_affect_its_batch():
    batcher = Batcher(double_numbers)
    batcher.submit(1).cancel()
    assert await batcher.submit(2) == 4


async def test_returned_exception_fails_only_its_request():
    error = InputError("Invalid")
    batcher = Batcher(AsyncMock(return_value=[error, "result"]))
    results = await asyncio.gather(batcher.submit(1), batcher.submit(2), return_exceptions=True)
    assert results == [error, "result"]


async def test_failed_batch_does_not_stop_next_batch():
    batcher = Batcher(AsyncMock(side_effect=[RuntimeError, ["result"]]))
    with pytest.raises(RuntimeError):
        await batcher.submit(1)
    assert await batcher.submit(2) == "result"


async def test_full_queue_refuses_new_request_and_answers_queued_ones():
    batcher = Batcher(double_numbers)
    futures = [batcher.submit(number) for number in range(10_000)]
    with pytest.raises(UnavailableError) as raised:
        batcher.submit(0)
    assert raised.value.code == "overloaded"
    assert await asyncio.gather(*futures) == list(range(0, 20_000, 2))


async def test_request_that_raises_does_not_fail_its_batch():
    batcher = Batcher(double_numbers)
    results = await asyncio.gather(*map(batcher.submit, [1, None, 3]), return_exceptions=True)
    assert (results[0], type(results[1]), results[2]) == (2, TypeError, 6)


async def test_outage_fails_the_queued_requests_without_another_attempt():
    handle_batch = AsyncMock(side_effect=UnavailableError("SQL is unavailable"))
    batcher = Batcher(handle_batch)
    results = await asyncio.gather(*map(batcher.submit, range(300)), return_exceptions=True)
    assert {type(result) for result in results} == {UnavailableError}
    handle_batch.assert_awaited_once()
