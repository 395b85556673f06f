"""Backup and restore.

A backup is a SQLite file with the same tables as its source, so the migrations also upgrade it.
"""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from armlane.errors import InputError, UnavailableError
from armlane.settings import Settings
from armlane.storage.sql.bulk_insert import insert_rows
from armlane.storage.sql.counters import Counter
from armlane.storage.sql.database import Database, stream_rows
from armlane.storage.sql.engines import create_sqlite_url

ROWS_PER_CHUNK = 500
"""Small, because one row of `epochs` can hold tens of kilobytes."""
UNCOPIED_TABLES = {"alembic_version", "size_samples"}
"""They describe the database itself."""


def create_backup(settings: Settings, path: Path) -> dict[str, int]:
    """Write a consistent copy of the database to `path`, and return each table's row count.

    The service can keep running. The source is not migrated and the copy has the same schema, so
    the backup that precedes an upgrade can be made by either release.
    """
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"{path} must be a new file, in a directory that exists")
    with (
        closing(Database.open_unmigrated(settings)) as source,
        TemporaryDirectory(prefix=".armlane-", dir=path.parent) as temporary_directory,
    ):
        temporary_path = Path(temporary_directory, "backup")
        try:
            row_counts = _write_copy(source, temporary_path)
            _verify_copy(temporary_path, row_counts)
            _rename_durably(temporary_path, path)
        except (UnavailableError, sqlite3.DatabaseError, OSError) as error:
            raise UnavailableError(f"{path} was not written. {error}") from None
    return row_counts


def restore_backup(settings: Settings, path: Path) -> dict[str, int]:
    """Copy the backup at `path` into an unused database, and return each table's row count."""
    if path.with_name(f"{path.name}-wal").exists():
        raise InputError(f"{path} is a database in use; expected a file from `armlane backup`")
    settings.create_data_directory()
    with TemporaryDirectory(prefix=".restore-", dir=settings.data_dir) as temporary_directory:
        # The migrations run on a copy, so that the backup itself does not change.
        temporary_path = shutil.copyfile(path, Path(temporary_directory, "backup"))
        try:
            _check_integrity(temporary_path)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} is not a complete Armlane backup: {error}") from None
        with closing(Database(create_sqlite_url(temporary_path))) as source:
            source.migrate()
            with closing(Database.open(settings)) as target:
                return copy_database(source, target)


def copy_database(source: Database, target: Database) -> dict[str, int]:
    """Copy all rows in one transaction, and return each table's row count.

    Both databases must have the same revision. It can be any, because the tables are reflected.
    """
    with source.begin_snapshot() as source_connection, target.begin_write() as target_connection:
        table_names = set(sa.inspect(source_connection).get_table_names()) - UNCOPIED_TABLES
        target_schema = sa.MetaData()
        target_schema.reflect(target_connection, only=lambda name, _: name in table_names)
        return {
            name: _copy_table(table, source_connection, target_connection)
            for name, table in sorted(target_schema.tables.items())
        }


def _copy_table(table: sa.Table, source: sa.Connection, target: sa.Connection) -> int:
    query = table.select()
    if table.name == "counters":
        # The target keeps its own installation id, so it ignores the source's keys in Redis.
        is_copied = table.c.name != Counter.INSTALLATION_ID.value
        target.execute(table.delete().where(is_copied))
        query = query.where(is_copied)
    elif target.scalar(sa.select(query.exists())):
        raise InputError(
            f"The database is in use: table {table.name!r} has rows. "
            "Restore into a new database, before its first start"
        )
    chunks = stream_rows(source, query, ROWS_PER_CHUNK)
    return sum(insert_rows(target, table, chunk) for chunk in chunks)


def _write_copy(source: Database, path: Path) -> dict[str, int]:
    with closing(Database(create_sqlite_url(path))) as target:
        target.migrate(source.read_revision())
        # A write-ahead log would double the space needed, and closing the file would not report
        # a failure to merge the log into it.
        with target.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=DELETE")
        return copy_database(source, target)


def _verify_copy(path: Path, row_counts: dict[str, int]) -> None:
    """Raise `sqlite3.DatabaseError` unless the file is undamaged and has every copied row."""
    _check_integrity(path)
    with closing(sqlite3.connect(path)) as connection:
        for table, copied_count in row_counts.items():
            [row_count] = connection.execute(f'SELECT count(*) FROM "{table}"').fetchone()
            if row_count < copied_count:
                raise sqlite3.DatabaseError(
                    f"Table {table!r} has {row_count:,} rows; expected {copied_count:,}"
                )


def _rename_durably(source: Path, target: Path) -> None:
    source.chmod(0o600)
    source.rename(target)
    directory_descriptor = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)


def _check_integrity(path: Path) -> None:
    """Raise `sqlite3.DatabaseError` unless `path` is an undamaged Armlane database."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("SELECT version_num, name FROM alembic_version, counters")
        [status] = connection.execute("PRAGMA quick_check").fetchone()
    if status != "ok":
        raise sqlite3.DatabaseError(status)
