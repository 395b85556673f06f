"""Reading request bodies within limits on size and memory."""

import asyncio
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from armlane.errors import ErrorCode, UnavailableError

MAX_BODY_BYTES = 16 << 20
MAX_BROWSER_BODY_BYTES = 64 << 10
MAX_SMALL_BODY_BYTES = 16 << 10
"""A body up to this size is exempt from the memory budget, so ordinary calls are never refused."""
MAX_RESERVED_BYTES = 32 << 20
"""The total size of the large bodies in one process. Parsed, they take many times as much."""
MAX_BUFFERED_BYTES = 64 << 20
"""The total size of the large bodies that one process is still receiving."""
MAX_VALUE_COUNT = 500_000
RECEIVE_TIMEOUT_SECONDS = 30
"""How long a large body can stall while it holds a part of the budget."""


async def read_body(
    receive: Receive,
    max_bytes: int,
    declared_bytes: int = 0,
    budget: BodyMemoryBudget | None = None,
) -> bytes:
    """Return the whole body. `declared_bytes` is its Content-Length, which is checked first."""
    if declared_bytes > max_bytes:
        raise _create_size_error(max_bytes)
    chunks = []
    byte_count = 0
    buffered_bytes = 0
    try:
        while True:
            message = await (_receive_with_timeout(receive) if buffered_bytes else receive())
            if message["type"] == "http.disconnect":
                raise _create_incomplete_body_error()
            chunk = message["body"]
            byte_count += len(chunk)
            if byte_count > max_bytes:
                raise _create_size_error(max_bytes)
            chunks.append(chunk)
            if not message.get("more_body"):
                return b"".join(chunks)
            # A browser's body is exempt, so that a token cannot use up the budget of the keys.
            if budget and byte_count > MAX_BROWSER_BODY_BYTES:
                buffered_bytes += budget.reserve_buffer(len(chunk))
    finally:
        if budget and buffered_bytes:
            budget.release_buffer(buffered_bytes)


class BodyMemoryBudget:
    """Bounds the memory that one process spends on incomplete bodies, and on parsed ones."""

    def __init__(self) -> None:
        self._buffered_bytes = 0
        self._reserved_bytes = 0

    def reserve_buffer(self, byte_count: int) -> int:
        """Admit a chunk of an incomplete body, and return the count for `release_buffer`."""
        if self._buffered_bytes + byte_count > MAX_BUFFERED_BYTES:
            raise _create_overload_error(MAX_BUFFERED_BYTES)
        self._buffered_bytes += byte_count
        return byte_count

    def release_buffer(self, byte_count: int) -> None:
        self._buffered_bytes -= byte_count

    def reserve(self, content: bytes) -> int:
        """Admit a body for parsing, and return the byte count to pass to `release`."""
        byte_count = len(content)
        if byte_count <= MAX_SMALL_BODY_BYTES:
            return 0
        if self._reserved_bytes + byte_count > MAX_RESERVED_BYTES:
            raise _create_overload_error(MAX_RESERVED_BYTES)
        _check_value_count(content)
        self._reserved_bytes += byte_count
        return byte_count

    def release(self, byte_count: int) -> None:
        self._reserved_bytes -= byte_count


async def _receive_with_timeout(receive: Receive) -> Message:
    try:
        return await asyncio.wait_for(receive(), RECEIVE_TIMEOUT_SECONDS)
    except TimeoutError:
        raise _create_incomplete_body_error() from None


def _check_value_count(content: bytes) -> None:
    # Commas and opening brackets bound the number of objects that the parser would allocate.
    value_count = content.count(b",") + content.count(b"[") + content.count(b"{")
    if value_count > MAX_VALUE_COUNT:
        raise HTTPException(
            HTTPStatus.CONTENT_TOO_LARGE,
            f"The request body has {value_count:,} values; expected at most {MAX_VALUE_COUNT:,}",
        )


def _create_incomplete_body_error() -> HTTPException:
    return HTTPException(HTTPStatus.BAD_REQUEST, "The request body is incomplete")


def _create_overload_error(max_bytes: int) -> UnavailableError:
    return UnavailableError(
        f"The service is busy with other large requests, up to its limit of {max_bytes:,} bytes",
        code=ErrorCode.OVERLOADED,
    )


def _create_size_error(max_bytes: int) -> HTTPException:
    message = f"The request body is over the limit of {max_bytes:,} bytes"
    return HTTPException(HTTPStatus.CONTENT_TOO_LARGE, message)
