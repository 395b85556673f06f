"""Runs each test on a Redis server, on a Redis Cluster and on the fakeredis server."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from armlane.storage.redis.connection import RedisConnection
from armlane.storage.redis.embedded import start_embedded_redis


@pytest.fixture
def socket_path():
    # A path under `tmp_path` could exceed the length limit of a Unix socket's address.
    with TemporaryDirectory() as directory:
        yield Path(directory, "redis")


@pytest.fixture
def fakeredis_url(socket_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with start_embedded_redis(socket_path):
        yield f"unix://{socket_path}"


@pytest.fixture(params=["redis", "cluster", "fakeredis"])
def redis_url(request):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    if request.param == "fakeredis":
        return request.getfixturevalue("fakeredis_url")
    nodes = request.getfixturevalue("cluster")
    for node in nodes:
        node.client.flushall()
    return nodes[0].url


@pytest.fixture
async def redis(redis_url):
    connection = RedisConnection(redis_url, installation_id=1)
    yield connection
    await connection.close()


@pytest.fixture
async def standalone_redis(redis_server):
    connection = RedisConnection(redis_server.url, installation_id=1)
    yield connection
    await connection.close()


@pytest.fixture
def full_redis(redis_server, standalone_redis):
    """A connection to a server that exceeds `maxmemory`."""
    redis_server.client.config_set("maxmemory", 1)
    return standalone_redis
