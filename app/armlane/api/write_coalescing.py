"""A transport that sends a response's head and body in one write.

Uvicorn writes them separately, which costs two system calls and two packets. The saving is about
20 µs of CPU time a request.
"""

import asyncio
from typing import Any


class CoalescingTransport:
    """Wraps a transport, and joins all the writes of one event loop iteration."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._buffer: list[bytes] = []
        # Uvicorn calls this for every request, and `__getattr__` is slow.
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._buffer:
            self._loop.call_soon(self._flush)
        self._buffer.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        data = b"".join(self._buffer)
        self._buffer.clear()
        if not self.is_closing():
            self._transport.write(data)
