"""Connections, transactions and streamed queries on SQLite or PostgreSQL."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import Any, Self

import sqlalchemy as sa
from filelock import FileLock

from armlane.errors import InputError, UnavailableError
from armlane.settings import Settings
from armlane.storage.sql.bulk_insert import batch_parameters
from armlane.storage.sql.counters import Counter, read_counter
from armlane.storage.sql.driver_errors import DRIVER_ERRORS, describe_error, translate_error
from armlane.storage.sql.engines import (
    create_engine,
    get_sqlite_path,
    is_sqlite,
    resolve_database_url,
)
from armlane.storage.sql.migration import get_latest_revision, read_revision, upgrade_schema
from armlane.storage.sql.postgresql import require_utf8

ROWS_PER_CHUNK = 50_000
RECONNECTION_WAIT_SECONDS = 0.25

type Query = sa.Select[*tuple[Any, ...]]
type Row = sa.Row[*tuple[Any, ...]]
"""Decoders of large results unpack it, which is several times faster than reading attributes."""


class Database:
    """A connection pool. Its contexts raise UnavailableError and UnstorableError for the driver."""

    def __init__(self, url: sa.URL, reply_timeout_seconds: float | None = None) -> None:
        """`reply_timeout_seconds` limits each wait for PostgreSQL."""
        self._engine = create_engine(url, reply_timeout_seconds)
        self._is_unreachable = False
        self._reconnection_lock = threading.Lock()

    @classmethod
    def open(cls, settings: Settings, reply_timeout_seconds: float | None = None) -> Self:
        """Open the configured database, creating or migrating it if necessary."""
        url = resolve_database_url(settings)
        with closing(cls(url)) as database:  # A migration can take any length of time.
            database.migrate()
        return cls(url, reply_timeout_seconds)

    @classmethod
    def open_existing(cls, settings: Settings) -> Self:
        """Open and migrate the configured database. Raise `InputError` if it does not exist."""
        database = cls.open_unmigrated(settings)
        database.migrate()
        return database

    @classmethod
    def open_unmigrated(cls, settings: Settings) -> Self:
        """Open the configured database at its current schema. Raise `InputError` if it has none."""
        url = resolve_database_url(settings)
        sqlite_path = get_sqlite_path(url)
        if sqlite_path is None or sqlite_path.is_file():  # connecting would create a missing file
            database = cls(url)
            if database.read_revision():
                return database
            database.close()
        if settings.database_url:
            raise InputError("There is no data in the database that database_url names")
        raise InputError(
            f"There is no data in {settings.data_dir}; "
            "pass the service's data directory as --data-dir"
        )

    def close(self) -> None:
        self._engine.dispose()

    def read_revision(self) -> str | None:
        with _wrap_startup_errors(), self.connect() as connection:
            return read_revision(connection)

    def migrate(self, revision: str | None = None) -> None:
        """Upgrade the schema to `revision`, by default the latest, in one transaction."""
        revision = revision or get_latest_revision()
        sqlite_path = get_sqlite_path(self._engine.url)
        # Switching a new file to WAL mode fails without waiting if another process does so too.
        lock = FileLock(f"{sqlite_path}.lock") if sqlite_path else nullcontext()
        with _wrap_startup_errors(), lock:
            if sqlite_path is None:
                with self.connect() as connection:
                    require_utf8(connection)
            if self.read_revision() != revision:
                with self.begin_write() as connection:
                    upgrade_schema(connection, revision)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """Yield a connection for reading. Nothing is committed on exit."""
        try:
            with self._check_out_connection() as connection:
                yield connection
        except DRIVER_ERRORS as error:
            if translated_error := translate_error(error):
                raise translated_error from error
            raise

    @contextmanager
    def begin_write(self) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction that commits on exit, or rolls back on an error."""
        with self.connect() as connection, begin_write_transaction(connection):
            yield connection

    @contextmanager
    def begin_snapshot(self) -> Iterator[sa.Connection]:
        """Yield a connection on which every query sees the same committed state."""
        with self.connect() as connection:
            if is_sqlite(connection):
                connection.exec_driver_sql("BEGIN")
                yield connection
            else:
                yield connection.execution_options(isolation_level="REPEATABLE READ")

    def stream(self, query: Query) -> Iterator[Sequence[Row]]:
        """Yield the rows of a large result in chunks, holding a connection until the last."""
        with self.connect() as connection:
            yield from stream_rows(connection, query)

    def stream_matching(
        self, query: Query, column: sa.Column[Any], values: Iterable[str]
    ) -> Iterator[Sequence[Row]]:
        """Yield, in chunks, the rows of `query` whose `column` has one of `values`."""
        for batch in batch_parameters(values):
            yield from self.stream(query.where(column.in_(batch)))

    def read_counter(self, counter: Counter) -> int:
        with self.connect() as connection:
            return read_counter(connection, counter)

    def _check_out_connection(self) -> sa.Connection:
        """During an outage, one thread at a time waits for the server and the others fail fast.

        Otherwise each queued call would wait out its own timeout, one after another.
        """
        if not self._is_unreachable:
            return self._connect_engine()
        if not self._reconnection_lock.acquire(timeout=RECONNECTION_WAIT_SECONDS):
            raise UnavailableError("The database is unavailable: it is not accepting connections")
        try:
            return self._connect_engine()
        finally:
            self._reconnection_lock.release()

    def _connect_engine(self) -> sa.Connection:
        try:
            connection = self._engine.connect()
        except sa.exc.DBAPIError:
            self._is_unreachable = True
            raise
        self._is_unreachable = False
        return connection


@contextmanager
def begin_write_transaction(connection: sa.Connection) -> Iterator[None]:
    with connection.begin():
        if is_sqlite(connection):
            # A deferred transaction that has read fails, without waiting, on its first write.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            # Otherwise a frozen or disconnected process would keep the counters locked.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")
        yield


def stream_rows(
    connection: sa.Connection, query: Query, rows_per_chunk: int = ROWS_PER_CHUNK
) -> Iterator[Sequence[Row]]:
    """Yield the rows of `query` in chunks, through a server-side cursor on PostgreSQL."""
    result = connection.execute(query, execution_options={"yield_per": rows_per_chunk})
    return result.partitions(rows_per_chunk)


@contextmanager
def _wrap_startup_errors() -> Iterator[None]:
    """Report a permanent failure, such as a conflicting table, as a configuration error."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise InputError(f"The database cannot be used: {describe_error(error)}") from None
