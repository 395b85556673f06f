"""One loopback address in front of a server that can be replaced, as a DNS name is."""

import socket
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

from tests.harness.ports import LOOPBACK

BUFFER_BYTES = 65536
SHUTDOWN_POLL_SECONDS = 0.01


class TcpProxy(ThreadingTCPServer):
    """A change of `target_port` affects new connections only."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, target_port):
        super().__init__((LOOPBACK, 0), _RelayHandler)
        self.port = self.server_address[1]
        self.target_port = target_port

    def __enter__(self):
        Thread(target=self.serve_forever, args=[SHUTDOWN_POLL_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _RelayHandler(BaseRequestHandler):
    def handle(self):
        address = (LOOPBACK, self.server.target_port)
        with suppress(OSError), socket.create_connection(address) as upstream:
            Thread(target=_relay_bytes, args=[upstream, self.request], daemon=True).start()
            _relay_bytes(self.request, upstream)


def _relay_bytes(source, destination):
    with suppress(OSError):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(BUFFER_BYTES):
            destination.sendall(data)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)
