"""A recommender for a remote arm to call. The request's `user_id` selects its behaviour."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from typing import NamedTuple

from tests.harness.ports import LOOPBACK


class Response(NamedTuple):
    status: int
    body: bytes


class ReceivedRequest(NamedTuple):
    body: dict
    authorization: str | None


VALID_RESPONSE = Response(200, b'{"items": ["i7", {"item_id": "i5"}, "i7", "i6", 404, "i4"]}')
INVALID_RESPONSES = {
    "server error": Response(500, b'{"items": ["i1"]}'),
    "redirect": Response(302, b""),
    "html": Response(200, b"<html>"),
    "wrong shape": Response(200, b'{"items": [[1], null]}'),
    "unknown items": Response(200, b'{"items": ["absent"]}'),
    "oversized": Response(200, json.dumps({"items": ["i1"] * 500_000}).encode()),
}
BLOCKED_USER = "blocked"
"""Gets no response until `unblocked` is set."""
SLOW_BODY_USER = "slow body"
"""Gets a response body that grows by one space at a time until `unblocked` is set."""


class RemoteRecommender(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((LOOPBACK, 0), _RequestHandler)
        self.requests = []
        self.unblocked = Event()

    def get_arm_settings(self, timeout_seconds):
        url = f"http://{LOOPBACK}:{self.server_port}"
        return {"algorithm": "remote", "url": url, "timeout_seconds": timeout_seconds}


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(ReceivedRequest(body, self.headers["Authorization"]))
        user_id = body["user_id"]
        response = INVALID_RESPONSES.get(user_id, VALID_RESPONSE)
        if user_id == BLOCKED_USER:
            self.server.unblocked.wait()
        with suppress(OSError):  # the arm disconnects on a timeout or an oversized body
            self.send_response(response.status)
            self.end_headers()
            while user_id == SLOW_BODY_USER and not self.server.unblocked.wait(0.05):
                self.wfile.write(b" ")
            self.wfile.write(response.body)

    def log_message(self, *_):
        pass


@contextmanager
def run_remote_recommender():
    with RemoteRecommender() as recommender:
        Thread(target=recommender.serve_forever).start()
        try:
            yield recommender
        finally:
            recommender.unblocked.set()
            recommender.shutdown()
