from unittest.mock import AsyncMock

import pytest
from starlette.exceptions import HTTPException

from armlane.api.request_body import MAX_BUFFERED_BYTES, BodyMemoryBudget, read_body
from armlane.errors import UnavailableError

pytestmark = pytest.mark.anyio

FIRST_CHUNK = {"type": "http.request", "body": b"ab", "more_body": True}


async def test_chunks_up_to_limit_are_joined():
    receive = AsyncMock(side_effect=[FIRST_CHUNK, {"type": "http.request", "body": b"cd"}])
    assert await read_body(receive, max_bytes=4) == b"abcd"


async def test_disconnect_is_not_taken_for_end_of_body():
    receive = AsyncMock(side_effect=[FIRST_CHUNK, {"type": "http.disconnect"}])
    with pytest.raises(HTTPException, match="incomplete"):
        await read_body(receive, max_bytes=4)


async def test_incomplete_bodies_share_one_budget():
    budget = BodyMemoryBudget()
    budget.reserve_buffer(MAX_BUFFERED_BYTES - 150_000)
    large_chunk = FIRST_CHUNK | {"body": b"x" * 100_000}
    with pytest.raises(UnavailableError, match="busy with other large requests"):
        await read_body(AsyncMock(return_value=large_chunk), max_bytes=1 << 20, budget=budget)
    assert budget.reserve_buffer(150_000)
