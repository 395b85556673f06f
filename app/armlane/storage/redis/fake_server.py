"""A Redis server on a Unix socket, backed by fakeredis, for machines with no server installed.

fakeredis has a TCP server of its own, but that truncates any reply larger than the socket's
buffer, and uses CPU time to poll each idle connection 100 times a second.
"""

from contextlib import suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer
from typing import Any, override

import hiredis
from fakeredis import FakeRedisConnection, FakeServer
from redis import ResponseError

from armlane.storage.redis.connection import MAX_CONNECTIONS

RECEIVE_BUFFER_BYTES = 65536

type Reply = bytes | int | ResponseError | list[Reply] | None


class FakeRedisServer(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, socket_path: Path) -> None:
        super().__init__(str(socket_path), _ConnectionHandler)
        self.backend = FakeServer()


class _ConnectionHandler(BaseRequestHandler):
    """Relays one client's commands to fakeredis. A blocking command blocks this thread only."""

    server: FakeRedisServer

    @override
    def setup(self) -> None:
        self._connection: Any = FakeRedisConnection(
            server=self.server.backend, protocol=2, socket_timeout=None
        )

    @override
    def handle(self) -> None:
        reader = hiredis.Reader()
        # A process that stops during a blocking read has disconnected when its reply is sent.
        with suppress(ConnectionError):
            while data := self.request.recv(RECEIVE_BUFFER_BYTES):
                reader.feed(data)
                while command := reader.gets():
                    self.request.sendall(_encode_reply(self._execute_command(command)))

    @override
    def finish(self) -> None:
        self._connection.disconnect()

    def _execute_command(self, command: list[bytes]) -> Reply:
        self._connection.send_command(*command)
        try:
            reply: Reply = self._connection.read_response()
        except ResponseError as error:
            return error
        return reply


def _encode_reply(reply: Reply) -> bytes:
    """Encode `reply` in version 2 of the Redis serialisation protocol (RESP2)."""
    match reply:
        case None:
            return b"$-1\r\n"
        case bytes():
            return b"$%d\r\n%b\r\n" % (len(reply), reply)
        case int():
            return b":%d\r\n" % reply
        case list():
            return b"*%d\r\n%b" % (len(reply), b"".join(map(_encode_reply, reply)))
        case ResponseError():
            single_line_message = " ".join(str(reply).splitlines())
            return f"-ERR {single_line_message}\r\n".encode()
