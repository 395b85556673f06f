"""A private Redis for `armlane serve`. It persists nothing, because SQL is the record."""

import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from armlane.errors import UnavailableError

SERVER_PROGRAMS = ("valkey-server", "redis-server")
MIN_MAJOR_VERSION = 7
STARTUP_POLL_SECONDS = 0.01

_WATCHDOG_SCRIPT = 'exec 3<&0; (read -r _ <&3; kill -9 $$) 2>/dev/null & exec "$@"'
"""Runs its arguments in place of the shell, and kills them when standard input closes.

The kernel closes the pipe however the parent ends, so the server is never orphaned.
"""
_VERSION_PATTERN = re.compile(r"v=(?P<version>(?P<major>\d+)\S*)")


@dataclass(frozen=True)
class EmbeddedRedis:
    description: str
    is_running: Callable[[], bool]


@dataclass(frozen=True)
class _InstalledServer:
    executable: Path
    version: str


def start_embedded_redis(socket_path: Path) -> AbstractContextManager[EmbeddedRedis]:
    """Run an installed server, or else fakeredis, on a Unix socket.

    There is no password: the permissions of the socket's directory restrict access.
    """
    socket_path.unlink(missing_ok=True)
    if server := _find_installed_server():
        return _run_installed_server(server, socket_path)
    return _run_fake_server(socket_path)


def _find_installed_server() -> _InstalledServer | None:
    for program in SERVER_PROGRAMS:
        executable = shutil.which(program)
        if executable is None:
            continue
        output = subprocess.run([executable, "--version"], capture_output=True, text=True).stdout
        match = _VERSION_PATTERN.search(output)
        if match and int(match["major"]) >= MIN_MAJOR_VERSION:
            return _InstalledServer(executable=Path(executable), version=match["version"])
    return None


@contextmanager
def _run_installed_server(server: _InstalledServer, socket_path: Path) -> Iterator[EmbeddedRedis]:
    command = ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "sh", str(server.executable)]
    command += ["--port", "0", "--unixsocket", str(socket_path), "--save", ""]
    with subprocess.Popen(
        command, cwd=socket_path.parent, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as process:
        try:
            while not socket_path.exists():
                if process.poll() is not None:
                    message = f"{server.executable} exited with status {process.returncode}"
                    raise UnavailableError(message)
                time.sleep(STARTUP_POLL_SECONDS)
            yield EmbeddedRedis(
                description=f"a private {server.executable.name} {server.version}",
                is_running=lambda: process.poll() is None,
            )
        finally:
            process.kill()


@contextmanager
def _run_fake_server(socket_path: Path) -> Iterator[EmbeddedRedis]:
    # Imported on demand, so that fakeredis is not loaded where a server is installed.
    from armlane.storage.redis.fake_server import FakeRedisServer

    description = "fakeredis, a slow stand-in (install Redis or Valkey 7+ for real traffic)"
    with FakeRedisServer(socket_path) as server:
        thread = Thread(target=server.serve_forever, daemon=True)
        thread.start()
        try:
            yield EmbeddedRedis(description=description, is_running=thread.is_alive)
        finally:
            server.shutdown()
