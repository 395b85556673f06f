"""Uvicorn's HTTP/1.1 protocol, with what it has no option for.

It limits the size and duration of a request's head, reads the body of a request that offers an
upgrade, and coalesces writes. It subclasses an internal class.
"""

import asyncio
from http import HTTPStatus
from typing import cast, override

import httptools
from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from armlane.api.error_handlers import create_error_response
from armlane.api.write_coalescing import CoalescingTransport

MAX_HEAD_BYTES = 80 << 10
"""The request line and the headers: the parser's longest URL, which is 64 KiB, and 16 KiB more."""
LINGER_SECONDS = 2
"""Closing a socket with unread data resets it, and the client might then miss the reply."""


class HttpProtocol(HttpToolsProtocol):
    _remaining_head_bytes = MAX_HEAD_BYTES
    """Body data resets it, so it also limits the trailers and extensions of a chunked body."""
    _head_without_upgrade = b""
    _is_rejected = False

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, CoalescingTransport(transport, self.loop)))
        # As between requests, this timer runs until a head is complete.
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    @override
    def eof_received(self) -> None:
        # The event loop would close the underlying transport without flushing the buffer.
        self.transport.close()

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        while data and not self._is_rejected:
            if self._remaining_head_bytes == 0:
                self._reject_oversized_head()
                return
            # The parser buffers an incomplete header, so it never gets more than the limit.
            chunk = data[: self._remaining_head_bytes]
            self._remaining_head_bytes -= len(chunk)
            try:
                self.parser.feed_data(chunk)
                data = data[len(chunk) :]
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._is_rejected = True
                self.send_400_response("Invalid HTTP request received.")

    @override
    def on_headers_complete(self) -> None:
        self._remaining_head_bytes = MAX_HEAD_BYTES
        if self.parser.should_upgrade():
            self._head_without_upgrade = self._build_head_without_upgrade()
        else:
            self._unset_keepalive_if_required()
            super().on_headers_complete()

    @override
    def on_body(self, body: bytes) -> None:
        self._remaining_head_bytes = MAX_HEAD_BYTES
        super().on_body(body)

    @override
    def on_message_complete(self) -> None:
        self._remaining_head_bytes = MAX_HEAD_BYTES
        if not self._head_without_upgrade:
            super().on_message_complete()

    def _build_head_without_upgrade(self) -> bytes:
        method = self.parser.get_method()
        if method == b"CONNECT":
            raise httptools.HttpParserError("CONNECT is an upgrade whatever its headers are")
        version = self.parser.get_http_version().encode()
        headers = [b"%b:%b" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *headers, b"\r\n"])

    def _decline_upgrade(self) -> bytes:
        """Return the head to parse again, with a new parser. This one has skipped the body.

        RFC 9110, section 7.8, lets a server ignore the offer. Java's HttpClient makes it.
        """
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        head, self._head_without_upgrade = self._head_without_upgrade, b""
        return head

    def _reject_oversized_head(self) -> None:
        self._is_rejected = True
        if self.cycle is not None and not self.cycle.response_complete:
            self.transport.close()  # A reply would be taken for that of the unfinished request.
            return
        status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
        message = f"The URL and headers are over the limit of {MAX_HEAD_BYTES:,} bytes"
        response = create_error_response(HTTPException(status, message, {"Connection": "close"}))
        headers = [b"%b: %b\r\n" % header for header in response.raw_headers]
        self.transport.write(b"".join([STATUS_LINE[status], *headers, b"\r\n", response.body]))
        self.loop.call_later(LINGER_SECONDS, self.transport.close)
