import asyncio
import signal
from unittest.mock import AsyncMock

import pytest
from redis import exceptions

from armlane.errors import InputError, UnavailableError
from armlane.storage.redis.connection import CommandRejectedError, RedisConnection
from tests.harness.ports import LOOPBACK
from tests.harness.servers import RedisServer
from tests.harness.tcp_proxy import TcpProxy
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.anyio

REDIS_ERROR_TYPES = [
    error_type
    for error_type in vars(exceptions).values()
    if isinstance(error_type, type)
    and issubclass(error_type, exceptions.RedisError | exceptions.RedisClusterException)
]


async def test_concurrent_commands_get_their_own_replies(redis):
    keys = [redis.make_key(str(number)) for number in range(50)]
    await asyncio.gather(*(redis.execute("SET", key, key) for key in keys))
    replies = await asyncio.gather(*(redis.execute("GET", key) for key in keys))
    assert replies == [key.encode() for key in keys]


async def test_rejected_command_is_not_an_outage(redis):
    await redis.execute("SET", "key", "text")
    with pytest.raises(CommandRejectedError, match="LLEN"):
        await redis.execute("LLEN", "key")
    assert await redis.execute("GET", "key") == b"text"


async def test_pop_blocking_returns_a_value_pushed_by_another_command(redis):
    value, _ = await asyncio.gather(redis.pop_blocking("list"), redis.execute("RPUSH", "list", "a"))
    assert value == b"a"


async def test_pop_blocking_does_not_count_its_wait_against_the_timeout(redis, monkeypatch):
    monkeypatch.setattr("armlane.storage.redis.connection.BLOCKING_READ_SECONDS", 2)
    assert await redis.pop_blocking("list") is None


async def test_cancelled_command_does_not_leak_its_reply(standalone_redis):
    await standalone_redis.execute("SET", "key", "value")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(standalone_redis.pop_blocking("list"), timeout=0.05)
    assert await standalone_redis.execute("GET", "key") == b"value"


async def test_commands_fail_after_an_outage_until_a_probe_succeeds(standalone_redis, redis_server):
    await standalone_redis.execute("PING")
    redis_server.stop()
    with pytest.raises(UnavailableError):
        await standalone_redis.execute("PING")
    redis_server.start()
    with pytest.raises(UnavailableError):
        await standalone_redis.execute("PING")
    await standalone_redis.probe()
    assert await standalone_redis.execute("PING") == b"PONG"


async def test_frozen_server_times_out(standalone_redis, redis_server):
    await standalone_redis.execute("PING")
    redis_server.process.send_signal(signal.SIGSTOP)
    with pytest.raises(UnavailableError, match="no reply within"):
        await standalone_redis.execute("PING")


async def test_only_execute_ignoring_oom_writes_to_a_full_server(full_redis):
    with pytest.raises(CommandRejectedError, match="maxmemory"):
        await full_redis.execute("SET", "key", "rejected")
    await full_redis.execute_ignoring_oom("SET", "key", "accepted")
    assert await full_redis.execute("GET", "key") == b"accepted"


def test_invalid_url_is_rejected_without_being_echoed():
    with pytest.raises(InputError, match="redis_url") as raised:
        RedisConnection("mysql://user:secret@127.0.0.1", installation_id=1)
    assert "secret" not in str(raised.value)


async def test_connection_that_timed_out_while_idle_is_replaced(standalone_redis, redis_server):
    await standalone_redis.execute("CLIENT", "SETNAME", "idle")
    redis_server.client.config_set("timeout", 1)
    # This blocks the event loop, which therefore does not see the connection close.
    wait_until(lambda: all(each["name"] != "idle" for each in redis_server.client.client_list()))
    assert await standalone_redis.execute("INCR", "count") == 1


async def test_connection_that_the_server_closed_is_replaced(standalone_redis, redis_server):
    await standalone_redis.execute("PING")
    await asyncio.to_thread(redis_server.client.client_kill_filter, _type="normal")
    await asyncio.to_thread(redis_server.client.ping)
    assert await standalone_redis.execute("INCR", "count") == 1


async def test_write_reaches_the_new_primary_after_a_failover(redis_server):
    with RedisServer() as new_primary, TcpProxy(redis_server.port) as proxy:
        redis = RedisConnection(f"redis://{LOOPBACK}:{proxy.port}", installation_id=1)
        await asyncio.gather(*(redis.execute("PING") for _ in range(5)))
        proxy.target_port = new_primary.port
        redis_server.client.replicaof(LOOPBACK, new_primary.port)
        await asyncio.gather(*(redis.execute_ignoring_oom("INCR", "count") for _ in range(5)))
        await redis.close()
        assert new_primary.client.get("count") == b"5"


async def test_burst_on_one_key_is_executed_in_full(redis):
    await asyncio.gather(*(redis.execute("INCR", "count") for _ in range(300)))
    assert await redis.execute("GET", "count") == b"300"


async def test_delete_matching_keeps_other_keys(redis, monkeypatch):
    monkeypatch.setattr("armlane.storage.redis.connection.KEYS_PER_SCAN", 3)
    keys = [f"{{1}}:open:{number}" for number in range(20)]
    for key in [*keys, "{1}:queue"]:
        await redis.execute("SET", key, 1)
    await redis.delete_matching("{1}:open:")
    assert await redis.execute("EXISTS", *keys) == 0
    assert await redis.execute("EXISTS", "{1}:queue") == 1


@pytest.mark.parametrize("error_type", [*REDIS_ERROR_TYPES, ConnectionResetError])
async def test_every_client_error_is_raised_as_unavailable(error_type, monkeypatch):
    fail_command = AsyncMock(side_effect=error_type("1 127.0.0.1:1"))  # MOVED parses this text.
    monkeypatch.setattr("redis.asyncio.Connection.send_command", fail_command)
    with pytest.raises(UnavailableError):
        await RedisConnection("redis://127.0.0.1:1", installation_id=1).probe()
