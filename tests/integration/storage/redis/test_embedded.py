import asyncio
import socket
import subprocess
import sys
import threading

import psutil
import pytest
import redis

from armlane.errors import UnavailableError
from armlane.storage.redis.connection import RedisConnection
from armlane.storage.redis.embedded import start_embedded_redis
from tests.harness.servers import find_redis_program
from tests.harness.waiting import wait_until


def install_script(directory, monkeypatch, body):
    """Make a shell script the only redis-server on PATH."""
    program = directory / "redis-server"
    program.write_text(f"#!/bin/sh\n{body}\n")
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(directory))


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_installed_server_runs_until_the_block_ends(socket_path):
    find_redis_program()
    with start_embedded_redis(socket_path) as server:
        assert server.description.startswith("a private ")
        with redis.Redis(unix_socket_path=str(socket_path)) as client:
            assert client.ping()
    assert not server.is_running()


def test_server_below_version_7_is_replaced_by_fakeredis(socket_path, tmp_path, monkeypatch):
    install_script(tmp_path, monkeypatch, "echo Redis server v=6.2.14")
    with start_embedded_redis(socket_path) as server:
        assert "fakeredis" in server.description


def test_server_that_exits_at_start_is_reported(socket_path, tmp_path, monkeypatch):
    install_script(tmp_path, monkeypatch, "echo Redis server v=7.2.0; exit 3")
    with pytest.raises(UnavailableError, match="status 3"), start_embedded_redis(socket_path):
        pass


def test_importing_the_module_does_not_load_fakeredis():
    code = "import sys, armlane.storage.redis.embedded; assert 'fakeredis' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.anyio
async def test_fakeredis_wakes_each_of_many_blocked_clients(fakeredis_url):
    connection = RedisConnection(fakeredis_url, installation_id=1)
    keys = [f"list-{number}" for number in range(40)]

    async def pop_value(key):
        while (value := await connection.pop_blocking(key)) is None:
            pass
        return value

    pops = asyncio.gather(*map(pop_value, keys))
    for key in keys:
        await connection.execute_ignoring_oom("RPUSH", key, key)
    assert await pops == [key.encode() for key in keys]
    await connection.close()


@pytest.mark.usefixtures("fakeredis_url")
def test_fakeredis_is_silent_when_a_blocked_client_disconnects(socket_path, capsys):
    earlier_threads = set(threading.enumerate())
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(socket_path))
        client.sendall(b"*1\r\n$4\r\nPING\r\n")
        assert b"PONG" in client.recv(100)
        client.sendall(b"*3\r\n$5\r\nBLPOP\r\n$4\r\nlist\r\n$1\r\n1\r\n")
    wait_until(lambda: earlier_threads.issuperset(threading.enumerate()))
    assert capsys.readouterr().err == ""


def test_fakeredis_answers_a_pipeline_with_large_replies(fakeredis_url):
    value = b"\r\n" * 500_000
    with redis.Redis.from_url(fakeredis_url, protocol=2) as client:
        client.set("key", value)
        pipeline = client.pipeline(transaction=False)
        for _ in range(5):
            pipeline.get("key")
        assert pipeline.execute() == [value] * 5


def test_server_exits_when_its_supervisor_is_killed(socket_path):
    find_redis_program()
    code = (
        "import pathlib, sys; from armlane.storage.redis.embedded import start_embedded_redis\n"
        "with start_embedded_redis(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, socket_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        supervisor.stdout.readline()
        descendants = psutil.Process(supervisor.pid).children(recursive=True)
        supervisor.kill()
    assert descendants
    wait_until(lambda: all(map(has_exited, descendants)))
