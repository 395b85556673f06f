"""Database URLs, and SQLAlchemy engines configured for SQLite and PostgreSQL."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa

from armlane.errors import InputError
from armlane.settings import Settings
from armlane.storage.sql.postgresql import create_postgresql_engine

DATABASE_FILENAME = "armlane.db"
SQLITE_BUSY_TIMEOUT_SECONDS = 30

# The message omits the value received, because a URL can contain a password.
_INVALID_URL_MESSAGE = (
    "Invalid setting: database_url: expected postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE"
)


def resolve_database_url(settings: Settings) -> sa.URL:
    """Return `database_url` with its driver, or a SQLite file in `data_dir` if it is not set."""
    if settings.database_url is None:
        return create_sqlite_url(settings.data_dir / DATABASE_FILENAME)
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except sa.exc.ArgumentError, ValueError:
        raise InputError(_INVALID_URL_MESSAGE) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise InputError(_INVALID_URL_MESSAGE)


def create_sqlite_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path))


def get_sqlite_path(url: sa.URL) -> Path | None:
    """Return the database file, or None for a PostgreSQL URL."""
    return Path(str(url.database)) if url.drivername == "sqlite" else None


def create_engine(url: sa.URL, reply_timeout_seconds: float | None = None) -> sa.Engine:
    """Return an engine that has not connected yet. A SQLite file's directory is created."""
    if path := get_sqlite_path(url):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _create_sqlite_engine(url)
    return create_postgresql_engine(url, reply_timeout_seconds)


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _create_sqlite_engine(url: sa.URL) -> sa.Engine:
    connect_args = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
    engine = sa.create_engine(url, connect_args=connect_args, hide_parameters=True)
    sa.event.listen(engine, "connect", _configure_sqlite_connection)
    return engine


def _configure_sqlite_connection(connection: sqlite3.Connection, _pool_entry: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    # With synchronous=NORMAL, a power failure can roll back an acknowledged commit.
    connection.execute("PRAGMA synchronous=FULL")
    # Overwrite deleted rows, so that an erased user's data does not remain in free pages.
    connection.execute("PRAGMA secure_delete=ON")
