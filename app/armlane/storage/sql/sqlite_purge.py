"""Removes the copies of erased rows that remain in SQLite's files. It does nothing on PostgreSQL.

`secure_delete` overwrites a row where it is. It misses old frames of the write-ahead log, and the
copies that page splits leave in unused space. Only VACUUM removes those, but it blocks writers, so
it runs only if a search has found an erased id.
"""

import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

import sqlalchemy as sa

from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import batch_parameters
from armlane.storage.sql.database import Database
from armlane.storage.sql.engines import get_sqlite_path, is_sqlite
from armlane.storage.sql.tombstones import hash_user_id

CHECKPOINT_TIMEOUT_MILLISECONDS = 1000
GREP_NO_MATCH_STATUS = 1

_tombstones = schema.tombstones.c


def flag_remaining_copies(database: Database, erased_ids: Sequence[str]) -> None:
    """Make the next `purge_files` vacuum the database, if its files have any of `erased_ids`."""
    with database.connect() as connection:
        path = get_sqlite_path(connection.engine.url)
    if path is None:
        return
    _truncate_write_ahead_log(database)
    # Pages move from the log to the database, so this order cannot miss one.
    if _search_files([Path(f"{path}-wal"), path], erased_ids):
        _set_vacuum_flags(database, map(hash_user_id, erased_ids), needs_vacuum=True)


def purge_files(database: Database) -> None:
    """Call this periodically: a long reader keeps the write-ahead log from being emptied."""
    with database.connect() as connection:
        if not is_sqlite(connection):
            return
        query = sa.select(_tombstones.user_hash).where(_tombstones.needs_vacuum)
        flagged_hashes = connection.scalars(query).all()
        if flagged_hashes:
            connection.exec_driver_sql("VACUUM")
    if flagged_hashes:
        _set_vacuum_flags(database, flagged_hashes, needs_vacuum=False)
    _truncate_write_ahead_log(database)


def _truncate_write_ahead_log(database: Database) -> None:
    with database.connect() as connection:
        # A checkpoint blocks writers while it waits for readers.
        connection.exec_driver_sql(f"PRAGMA busy_timeout={CHECKPOINT_TIMEOUT_MILLISECONDS}")
        try:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        finally:
            connection.invalidate()  # keeps the short timeout out of the pool


def _search_files(paths: Sequence[Path], texts: Sequence[str]) -> bool:
    """Return False only if none of `texts` is in any of the files.

    It uses another process, because closing a file releases all of this one's POSIX locks on it.
    """
    filenames = [str(path) for path in paths if path.exists()]
    command = ["grep", "-qF", "-f", "/dev/stdin", "--", *filenames]
    patterns = "\n".join(texts).encode()
    environment = os.environ | {"LC_ALL": "C"}
    result = subprocess.run(command, input=patterns, env=environment, check=False)
    return result.returncode != GREP_NO_MATCH_STATUS


def _set_vacuum_flags(
    database: Database, user_hashes: Iterable[str], *, needs_vacuum: bool
) -> None:
    statement = schema.tombstones.update().values(needs_vacuum=needs_vacuum)
    with database.begin_write() as connection:
        for batch in batch_parameters(user_hashes):
            connection.execute(statement.where(_tombstones.user_hash.in_(batch)))
