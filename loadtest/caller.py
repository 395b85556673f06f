"""A minimal HTTP/1.1 client, whose own CPU cost is small beside that of the service under load."""

import asyncio
import re
from typing import NamedTuple

import orjson

from tests.harness.installation import ADMIN_KEY

CONTENT_LENGTH_PATTERN = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
STATUS_CODE_SLICE = slice(len("HTTP/1.1 "), len("HTTP/1.1 200"))
COMMON_HEADERS = (
    f"Host: shop\r\nAuthorization: Bearer {ADMIN_KEY}\r\nContent-Type: application/json\r\n"
)


class HttpResponse(NamedTuple):
    status: int
    body: bytes


NO_RESPONSE = HttpResponse(status=0, body=b"")


class HttpConnection:
    """A keep-alive connection to a loopback port. It connects on first use and after a failure."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._reader: asyncio.StreamReader | None = None
        self._writer: asyncio.StreamWriter | None = None

    async def post(self, path: str, body: object, timeout_seconds: float = 20) -> HttpResponse:
        """Send `body` as JSON. Return NO_RESPONSE on a timeout or a connection error."""
        content = orjson.dumps(body)
        head = f"POST {path} HTTP/1.1\r\n{COMMON_HEADERS}Content-Length: {len(content)}\r\n\r\n"
        try:
            async with asyncio.timeout(timeout_seconds):
                return await self._send_request(head.encode() + content)
        except OSError, EOFError, RuntimeError:  # uvloop raises RuntimeError on a closed transport
            self.close()
            return NO_RESPONSE

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    async def _send_request(self, request: bytes) -> HttpResponse:
        if self._writer is None:
            self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writer.write(request)
        head = await self._reader.readuntil(b"\r\n\r\n")
        content_length = int(CONTENT_LENGTH_PATTERN.search(head)[1])
        body = await self._reader.readexactly(content_length)
        return HttpResponse(status=int(head[STATUS_CODE_SLICE]), body=body)
