"""What can stand between Armlane and PostgreSQL: a server that stops replying, and PgBouncer."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg
import sqlalchemy as sa

from tests.harness.ports import LOOPBACK, reserve_port
from tests.harness.requirements import require
from tests.harness.waiting import wait_until

PGBOUNCER_CONFIG = """
[databases]
* = host={url.host} port={url.port} user={url.username}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
; No session state outlives a transaction, so code that relies on any always fails.
server_reset_query_always = 1
"""


@contextmanager
def freeze_postgres(server):
    """Suspend every process of a `PostgresServer`. Its connections stay open."""
    postmaster = psutil.Process(server.process.pid)
    postmaster.suspend()  # first, so that it neither starts nor reaps a child
    backends = postmaster.children()
    try:
        for backend in backends:
            backend.suspend()
        yield
    finally:
        for process in [*backends, postmaster]:
            process.resume()


def execute_statement(database_url, statement):
    with psycopg.connect(database_url, autocommit=True) as connection:
        return connection.execute(statement).statusmessage


@contextmanager
def run_pgbouncer(database_url):
    """Yield the URL of the same database behind PgBouncer in transaction mode."""
    program = require(shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin"), "PgBouncer")
    url = sa.make_url(database_url)
    port = reserve_port()
    pooled_url = url.set(port=port).render_as_string()
    with TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        config_path = Path(directory, "pgbouncer.ini")
        config_path.write_text(PGBOUNCER_CONFIG.format(url=url, host=LOOPBACK, port=port))
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        with subprocess.Popen([program, "-q", config_path], user=user) as process:
            try:
                wait_until(
                    lambda: execute_statement(pooled_url, "SELECT 1"),
                    ignored_errors=[psycopg.OperationalError],
                )
                yield pooled_url
            finally:
                process.kill()
