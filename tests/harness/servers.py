"""Redis, Redis Cluster, PostgreSQL and S3 servers, on loopback and in temporary directories."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psycopg
import redis

from tests.harness.ports import LOOPBACK, reserve_port
from tests.harness.requirements import require
from tests.harness.waiting import wait_until

CLUSTER_NODE_COUNT = 3
CLUSTER_SLOT_COUNT = 16_384
S3_BUCKET = "shop"


def find_redis_program():
    return require(shutil.which("redis-server"), "redis-server")


def find_postgres_program():
    # Debian keeps the server programs out of PATH.
    debian_programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    program = debian_programs[-1] if debian_programs else shutil.which("postgres")
    return Path(require(program, "PostgreSQL"))


class RedisServer:
    """A redis-server without persistence. It keeps its port when stopped and started again."""

    def __init__(self, *options):
        self._program = find_redis_program()
        self._options = [str(option) for option in options]
        self.port = reserve_port()
        self.url = f"redis://{LOOPBACK}:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [self._program, "--bind", LOOPBACK, "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command + self._options, stdout=subprocess.DEVNULL)
        wait_until(self.client.ping, ignored_errors=[redis.ConnectionError])

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.client.close()


@contextmanager
def run_redis_cluster():
    """Yield the `RedisServer` of each node. The nodes hold equal ranges of slots."""
    with TemporaryDirectory() as directory, ExitStack() as stack:
        bus_ports = [reserve_port() for _ in range(CLUSTER_NODE_COUNT)]
        nodes = []
        for index, bus_port in enumerate(bus_ports):
            node = stack.enter_context(_create_cluster_node(directory, bus_port))
            first_slot = CLUSTER_SLOT_COUNT * index // CLUSTER_NODE_COUNT
            last_slot = CLUSTER_SLOT_COUNT * (index + 1) // CLUSTER_NODE_COUNT - 1
            node.client.cluster("ADDSLOTSRANGE", first_slot, last_slot)
            node.client.cluster("SET-CONFIG-EPOCH", index + 1)
            nodes.append(node)
        for node, bus_port in zip(nodes[1:], bus_ports[1:], strict=True):
            nodes[0].client.cluster("MEET", LOOPBACK, node.port, bus_port)
        wait_until(lambda: all(_has_joined_cluster(node) for node in nodes))
        yield nodes


def _create_cluster_node(directory, bus_port):
    return RedisServer(
        "--cluster-enabled", "yes",
        "--cluster-port", bus_port,
        "--cluster-config-file", f"{bus_port}.conf",
        "--dir", directory,
    )  # fmt: skip


def _has_joined_cluster(node):
    return node.client.cluster("INFO")["cluster_state"] == "ok"


@contextmanager
def run_s3_server():
    """Run moto with the bucket `S3_BUCKET`, and yield the environment variables that select it."""
    port = reserve_port()
    url = f"http://{LOOPBACK}:{port}"
    command = [sys.executable, "-m", "moto.server", "-H", LOOPBACK, "-p", str(port)]

    def create_bucket():
        return httpx.put(f"{url}/{S3_BUCKET}", trust_env=False, timeout=30)

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(create_bucket, ignored_errors=[httpx.TransportError]).raise_for_status()
            yield {
                "AWS_ENDPOINT_URL": url,
                "AWS_ACCESS_KEY_ID": "test",
                "AWS_SECRET_ACCESS_KEY": "test-s3-secret",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            process.kill()


class PostgresServer:
    """A PostgreSQL cluster. It keeps its port and data when stopped and started again."""

    def __init__(self, program_directory, data_directory):
        self._program_directory = program_directory
        self._data_directory = data_directory
        self._port = reserve_port()
        self._system_user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.process = None

    def initialise(self):
        if self._system_user:
            shutil.chown(self._data_directory, self._system_user)
        initdb = self._start_program("initdb", "--no-sync", "-U", "armlane", "-E", "UTF8")
        assert initdb.wait() == 0, f"initdb exited with status {initdb.returncode}"

    def start(self):
        self.process = self._start_program("postgres", "-h", LOOPBACK, "-p", self._port, "-k", "")
        wait_until(lambda: self._execute("SELECT 1"), ignored_errors=[psycopg.OperationalError])

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # fast shutdown, which disconnects the clients
        self.process.wait()

    def create_database(self):
        """Return the URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self._execute(f"CREATE DATABASE {name}")
        return self._get_url(name)

    def dump_database(self, url, path):
        subprocess.run([self._program_directory / "pg_dump", "-Fc", "-f", path, url], check=True)

    def restore_database(self, url, path):
        """Replace the database at `url` with the dump at `path`, and disconnect its clients."""
        restored_url = self.create_database()
        command = [self._program_directory / "pg_restore", "-d", restored_url, path]
        subprocess.run(command, check=True)
        name, restored_name = (each.rpartition("/")[2] for each in (url, restored_url))
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")
        self._execute(f"ALTER DATABASE {restored_name} RENAME TO {name}")

    def _get_url(self, database_name):
        return f"postgresql://armlane@{LOOPBACK}:{self._port}/{database_name}"

    def _execute(self, statement):
        with psycopg.connect(self._get_url("postgres"), autocommit=True) as connection:
            return connection.execute(statement).statusmessage

    def _start_program(self, name, *arguments):
        return subprocess.Popen(
            [self._program_directory / name, "-D", self._data_directory, *map(str, arguments)],
            user=self._system_user,
            cwd=self._data_directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


@contextmanager
def run_postgres_server():
    program = find_postgres_program()
    with TemporaryDirectory() as directory:
        server = PostgresServer(program.parent, directory)
        server.initialise()
        server.start()
        try:
            yield server
        finally:
            server.stop()
