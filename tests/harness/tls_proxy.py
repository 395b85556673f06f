"""A reverse proxy that terminates TLS, as in front of a deployment."""

import ssl
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import trustme

from tests.harness.ports import LOOPBACK


@contextmanager
def run_tls_proxy(target_port):
    """Yield the proxy's URL. No client trusts its certificate."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert(LOOPBACK).configure_cert(context)
    with ThreadingHTTPServer((LOOPBACK, 0), _ProxyHandler) as proxy:
        proxy.target_port = target_port
        proxy.socket = context.wrap_socket(
            proxy.socket, server_side=True, do_handshake_on_connect=False
        )
        Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"https://{LOOPBACK}:{proxy.server_port}"
        finally:
            proxy.shutdown()


class _ProxyHandler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(OSError):  # A browser drops its connections when a tab closes.
            super().handle()

    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = dict(self.headers) | {"X-Forwarded-Proto": "https"}
        with closing(HTTPConnection(LOOPBACK, self.server.target_port)) as connection:
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())

    do_GET = do_POST = forward_request  # noqa: N815 (the base class sets these names)
