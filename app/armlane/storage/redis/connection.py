"""The connection to Redis or Redis Cluster, with a circuit breaker for outages."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio import Connection, ConnectionPool, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from armlane.errors import InputError, UnavailableError

logger = logging.getLogger(__name__)

COMMAND_TIMEOUT_SECONDS = 2
BLOCKING_READ_SECONDS = 1
MAX_CONNECTIONS = 256
HEALTH_CHECK_SECONDS = 1
"""A connection that has been idle for longer is pinged first, because Redis may be closing it."""
MAX_IDLE_SECONDS = 60
"""A connection that has been idle for longer is not reused: a gateway may have dropped it."""
KEYS_PER_SCAN = 1000

type Argument = str | bytes | int | float

_OUTAGE_ERRORS = (
    OSError,  # It includes the built-in TimeoutError.
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.InvalidResponse,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
)
"""After these the connections are useless. Every other `RedisError` concerns one command."""


class CommandRejectedError(UnavailableError):
    """Redis is reachable but replied with an error, as it does when it exceeds `maxmemory`."""


class RedisConnection:
    """Executes commands, and raises `UnavailableError` for every failure.

    A command that timed out is not retried, because it may have been applied. After a
    connection failure or a timeout, every command fails immediately until `probe` succeeds.
    """

    def __init__(self, url: str, installation_id: int) -> None:
        self._url = url
        self._key_prefix = f"armlane:{installation_id:x}:"
        self._node = _NodeClient(url)
        self._cluster: RedisCluster | None = None
        self._is_topology_known = False
        self._topology_lock = asyncio.Lock()
        self._connection_limit = asyncio.Semaphore(MAX_CONNECTIONS)
        self._outage_message: str | None = None

    def make_key(self, name: str) -> str:
        """Prefix `name` with the database's id, so a Redis can be shared or outlive a database."""
        return self._key_prefix + name

    async def is_cluster(self) -> bool:
        """Return whether the URL is that of a cluster node. Commands then use all the nodes."""
        if not self._is_topology_known:
            await self._detect_topology()
        return self._cluster is not None

    async def execute(
        self, *command: Argument, timeout_seconds: int = COMMAND_TIMEOUT_SECONDS
    ) -> Any:
        if self._outage_message:
            raise UnavailableError(self._outage_message)
        if not self._is_topology_known:
            await self._detect_topology()
        return await self._send_command(command, timeout_seconds)

    async def pop_blocking(self, key: str) -> bytes | None:
        """Pop the head of a list. Return None if it stays empty for `BLOCKING_READ_SECONDS`."""
        # The time that the server is asked to wait must not count as time that it is slow.
        timeout_seconds = BLOCKING_READ_SECONDS + COMMAND_TIMEOUT_SECONDS
        key_and_value = await self.execute(
            "BLPOP", key, BLOCKING_READ_SECONDS, timeout_seconds=timeout_seconds
        )
        return key_and_value[1] if key_and_value else None

    async def run_script(self, name: str, keys: Sequence[str], *arguments: Argument) -> Any:
        """Run `lua/<name>.lua`."""
        # Redis caches compiled scripts, and these are too short for EVALSHA to save anything.
        return await self.execute("EVAL", _read_script(name), len(keys), *keys, *arguments)

    async def execute_ignoring_oom(self, command: str, key: str, *arguments: Argument) -> Any:
        """Execute `command` on `key` even when Redis exceeds `maxmemory`.

        It is for the few small writes without which the worker could not run, and so could not
        free memory by draining the impression queue.
        """
        return await self.run_script("execute_ignoring_oom", [key], command, *arguments)

    async def delete_matching(self, prefix: str) -> None:
        """Delete the keys that start with `prefix`, which must contain a hash tag."""
        cursor = b"0"
        while True:
            # A script is routed by its key, so this scans the node that holds the hash tag.
            cursor = await self.run_script("delete_matching", [prefix], cursor, KEYS_PER_SCAN)
            if cursor == b"0":
                return

    async def probe(self) -> None:
        """Ping Redis, and end the outage if it replies. Every process calls this periodically."""
        await self._send_command(["PING"])
        if self._outage_message:
            logger.info("Redis is available again")
            self._outage_message = None

    async def close(self) -> None:
        await self._node.disconnect()
        if self._cluster is not None:
            await self._cluster.aclose()

    async def _detect_topology(self) -> None:
        async with self._topology_lock:
            if self._outage_message:
                raise UnavailableError(self._outage_message)
            if self._is_topology_known:
                return
            try:
                await self._send_command(["CLUSTER", "MYID"])
            except CommandRejectedError:
                pass  # A standalone server rejects the CLUSTER commands.
            else:
                self._cluster = RedisCluster.from_url(
                    self._url,
                    protocol=2,
                    retry=Retry(NoBackoff(), retries=0),
                    dynamic_startup_nodes=False,
                    max_connections=MAX_CONNECTIONS,
                )
            self._is_topology_known = True

    async def _send_command(
        self, command: Sequence[Argument], timeout_seconds: int = COMMAND_TIMEOUT_SECONDS
    ) -> Any:
        client = self._node if self._cluster is None else self._cluster
        try:
            async with self._connection_limit, asyncio.timeout(timeout_seconds):
                return await client.execute_command(*command)
        except _OUTAGE_ERRORS as error:
            cause = str(error) or f"no reply within {timeout_seconds} s"
            message = f"Redis is unavailable: {cause}"
            self._outage_message = message
            # Whatever broke this connection has probably broken the idle ones too.
            await self._node.disconnect()
            raise UnavailableError(message) from error
        except exceptions.RedisError as error:
            if isinstance(error, exceptions.MovedError) and self._cluster is None:
                self._is_topology_known = False  # A busy cluster node rejects CLUSTER MYID too.
            raise CommandRejectedError(f"Redis rejected {command[0]!s}: {error}") from error


class _IdleConnection(NamedTuple):
    connection: Connection
    released_at: float


class _NodeClient:
    """A client of one server, with a minimal connection pool.

    With the locks and bookkeeping of redis-py's pool, a command takes 1.4 times the CPU time,
    and with its client 1.7 times. Every batch of recommendations executes two commands.
    """

    def __init__(self, url: str) -> None:
        try:
            pool = ConnectionPool.from_url(
                url,
                protocol=2,
                socket_timeout=None,
                health_check_interval=HEALTH_CHECK_SECONDS,
                retry=Retry(NoBackoff(), retries=1),  # It applies to connecting and to the ping.
            )
        except ValueError:
            # The URL is omitted because it may contain a password.
            raise InputError(
                "Invalid setting redis_url; "
                "expected redis://HOST:PORT, rediss://HOST:PORT or unix://PATH"
            ) from None
        self._create_connection: Callable[[], Connection] = pool.make_connection
        self._idle_connections: list[_IdleConnection] = []

    async def execute_command(self, *command: Argument) -> Any:
        connection = await self._acquire_connection()
        try:
            await connection.send_command(*command)
            return await connection.read_response()
        except exceptions.ReadOnlyError:
            # A failover demoted this server, and the address may now lead to the new primary.
            # The replica wrote nothing, so it is safe to send the command again.
            await connection.disconnect(nowait=True)
            await self.disconnect()
            await connection.send_command(*command)
            return await connection.read_response()
        finally:
            # An interrupted connection has closed itself, and reconnects on its next command.
            self._idle_connections.append(_IdleConnection(connection, time.monotonic()))

    async def disconnect(self) -> None:
        idle_connections = self._idle_connections
        self._idle_connections = []
        for connection, _ in idle_connections:
            await connection.disconnect(nowait=True)

    async def _acquire_connection(self) -> Connection:
        if not self._idle_connections:
            return self._create_connection()
        connection, released_at = self._idle_connections.pop()
        if time.monotonic() - released_at > MAX_IDLE_SECONDS or await _is_broken(connection):
            await connection.disconnect(nowait=True)
        return connection


async def _is_broken(connection: Connection) -> bool:
    """Return whether the server has closed `connection` or sent it stray data. It does no I/O."""
    try:
        return connection.is_connected and await connection.can_read()
    except exceptions.ConnectionError:
        return True


@cache
def _read_script(name: str) -> bytes:
    return (files(__package__) / "lua" / f"{name}.lua").read_bytes()
