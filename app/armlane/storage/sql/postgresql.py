"""A PostgreSQL engine that detects a frozen or demoted server, and works behind a pooler."""

from typing import Any, override

import psycopg
import sqlalchemy as sa
from psycopg.abc import RV, PQGen
from psycopg.errors import ReadOnlySqlTransaction, _WaitTimeout

from armlane.errors import InputError

DEFAULT_URL_OPTIONS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "10000",
}
PING_TIMEOUT_SECONDS = 2.0
INTERRUPT_CHECK_SECONDS = 0.1


class _TimedConnection(psycopg.Connection[Any]):
    """Limits each wait for the server. A frozen server enforces no timeout of its own."""

    timeout_seconds: float | None = PING_TIMEOUT_SECONDS

    @override
    def wait(
        self,
        gen: PQGen[RV],
        interval: float = INTERRUPT_CHECK_SECONDS,
        timeout: float | None = None,
    ) -> RV:
        timeout = timeout or self.timeout_seconds
        try:
            return super().wait(gen, interval, timeout)
        except _WaitTimeout:
            self.close()
            raise psycopg.OperationalError(f"no reply within {timeout:g} seconds") from None


def create_postgresql_engine(url: sa.URL, reply_timeout_seconds: float | None) -> sa.Engine:
    url = url.set(query=DEFAULT_URL_OPTIONS | dict(url.query) | {"client_encoding": "utf8"})
    engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _entry: Any, args: Any, options: Any) -> _TimedConnection:
        # A pooler can run each transaction in another session, which lacks a prepared statement.
        connection = _TimedConnection.connect(*args, **options, prepare_threshold=None)
        connection.timeout_seconds = reply_timeout_seconds
        return connection

    @sa.event.listens_for(engine, "checkout")
    def set_reply_timeout(connection: _TimedConnection, _entry: Any, _proxy: Any) -> None:
        connection.timeout_seconds = reply_timeout_seconds

    sa.event.listen(engine, "checkin", _set_ping_timeout)
    sa.event.listen(engine, "handle_error", _disconnect_if_read_only)
    return engine


def require_utf8(connection: sa.Connection) -> None:
    """Raise InputError unless the database can store every id."""
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    if encoding != "UTF8":
        raise InputError(
            f"The database has the encoding {encoding}; expected UTF8. Create one with "
            "`createdb --encoding UTF8 --template template0`, and move any data to it with "
            "`armlane backup` and `armlane restore`"
        )


def _set_ping_timeout(connection: _TimedConnection | None, _entry: Any) -> None:
    """The pool's ping is the next statement of an idle connection, and precedes its checkout."""
    if connection is not None:
        connection.timeout_seconds = PING_TIMEOUT_SECONDS


def _disconnect_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """A session can stay read-only after a failover or a change of settings, unlike a new one."""
    if isinstance(context.original_exception, ReadOnlySqlTransaction):
        context.is_disconnect = True
