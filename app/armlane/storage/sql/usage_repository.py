"""The size of the database, now and over the last day."""

import shutil
from typing import NamedTuple

import sqlalchemy as sa

from armlane.storage.sql.bulk_insert import insert_rows
from armlane.storage.sql.database import Database
from armlane.storage.sql.engines import get_sqlite_path, is_sqlite
from armlane.storage.sql.schema import size_samples

SAMPLE_INTERVAL_SECONDS = 3600
HISTORY_SECONDS = 25 * 3600
"""One interval more than a day, so that the oldest sample is a whole day old."""

_SQLITE_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_POSTGRESQL_SIZE = "SELECT pg_database_size(current_database())"


class StorageUsage(NamedTuple):
    size_bytes: int
    growth_bytes: int
    growth_seconds: float
    """The period over which it grew by `growth_bytes`."""
    free_bytes: int | None
    """On the database's disk. PostgreSQL does not report it."""


class UsageRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record_size(self, now: float) -> None:
        """Store the size, unless a process has already done so in this interval."""
        interval_number = int(now // SAMPLE_INTERVAL_SECONDS)
        is_expired = size_samples.c.sampled_at < now - HISTORY_SECONDS
        with self._database.begin_write() as connection:
            insert_rows(connection, size_samples, [(interval_number, now, _read_size(connection))])
            connection.execute(size_samples.delete().where(is_expired))

    def get_usage(self, now: float) -> StorageUsage:
        query = sa.select(size_samples.c.sampled_at, size_samples.c.size_bytes)
        query = query.order_by(size_samples.c.interval_number).limit(1)
        with self._database.connect() as connection:
            size_bytes = _read_size(connection)
            sampled_at, sampled_bytes = connection.execute(query).first() or (now, size_bytes)
            sqlite_path = get_sqlite_path(connection.engine.url)
        return StorageUsage(
            size_bytes=size_bytes,
            growth_bytes=size_bytes - sampled_bytes,
            growth_seconds=now - sampled_at,
            free_bytes=None if sqlite_path is None else shutil.disk_usage(sqlite_path).free,
        )


def _read_size(connection: sa.Connection) -> int:
    query = _SQLITE_SIZE if is_sqlite(connection) else _POSTGRESQL_SIZE
    return int(connection.exec_driver_sql(query).scalar_one())
