"""The protocol on a socket pair, with an application that echoes each request's body."""

import asyncio
import socket
from contextlib import closing

import pytest
import uvicorn

from armlane.api.http_protocol import MAX_HEAD_BYTES, HttpProtocol
from armlane.api.request_body import read_body

pytestmark = pytest.mark.anyio

POST = b"POST / HTTP/1.1\r\nHost: shop\r\n"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
LAST_REQUEST = POST + b"Connection: close\r\nContent-Length: 4\r\n\r\nlast"


async def echo_body(scope, receive, send):
    body = await read_body(receive, max_bytes=1 << 20)
    headers = [(b"content-length", b"%d" % (len(body) + 2))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": b"<%b>" % body})


@pytest.fixture
async def config():
    return uvicorn.Config(echo_body, http=HttpProtocol, lifespan="off", ws="none", log_config=None)


@pytest.fixture
async def exchange(config):
    """A function that delivers each of its arguments as one packet, and returns all replies."""
    config.load()

    async def exchange(*packets):
        server_socket, client_socket = socket.socketpair()
        protocol = HttpProtocol(config, uvicorn.server.ServerState(), app_state={})
        await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, server_socket)
        reader, writer = await asyncio.open_connection(sock=client_socket)
        for packet in packets:
            protocol.data_received(packet)
        with closing(writer):
            return await reader.read()

    return exchange


def split_bytes(content, size):
    return [content[start : start + size] for start in range(0, len(content), size)]


def make_request(head_bytes):
    head = POST + b"Connection: close\r\nPadding: "
    return head.ljust(head_bytes - 4, b"x") + b"\r\n\r\n"


@pytest.mark.parametrize("packet_bytes", [1, 7, 1000])
@pytest.mark.parametrize(
    "framing",
    [
        b"Content-Length: 4\r\n\r\nbody",
        b"Transfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n",
    ],
    ids=["length", "chunked"],
)
async def test_upgrade_request_keeps_its_body_and_connection(exchange, framing, packet_bytes):
    replies = await exchange(*split_bytes(POST + H2C + framing + LAST_REQUEST, packet_bytes))
    assert replies.index(b"<body>") < replies.index(b"<last>")


async def test_connect_is_refused(exchange):
    reply = await exchange(b"CONNECT shop:80 HTTP/1.1\r\nHost: shop\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize("packet_bytes", [1000, 1 << 20])
async def test_head_is_limited_to_the_byte(exchange, packet_bytes, monkeypatch):
    monkeypatch.setattr("armlane.api.http_protocol.LINGER_SECONDS", 0)
    reply = await exchange(*split_bytes(make_request(MAX_HEAD_BYTES), packet_bytes))
    assert reply.startswith(b"HTTP/1.1 200")
    reply = await exchange(*split_bytes(make_request(MAX_HEAD_BYTES + 1), packet_bytes))
    assert reply.startswith(b"HTTP/1.1 431")
    assert b'"code":"too_large"' in reply


async def test_body_does_not_count_towards_head_limit(exchange):
    body = b"x" * 3 * MAX_HEAD_BYTES
    request = POST + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    assert b"<%b>" % body in await exchange(request + LAST_REQUEST)


async def test_oversized_trailers_close_connection(exchange):
    trailers = b"Padding: x\r\n" * MAX_HEAD_BYTES
    assert await exchange(POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n" + trailers) == b""


async def test_connection_without_a_head_times_out(config, exchange):
    config.timeout_keep_alive = 0
    assert await exchange() == b""
