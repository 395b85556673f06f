"""Stores and undoes imports in short transactions, so that feedback is never blocked for long.

An import's events are written while it is pending. One last update makes them all visible.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from math import inf
from operator import attrgetter
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from armlane.common.clock import Clock
from armlane.errors import ErrorCode, InputError
from armlane.storage.sql import schema
from armlane.storage.sql.aliases import find_alias_targets
from armlane.storage.sql.bulk_insert import batch_parameters, insert_rows
from armlane.storage.sql.counters import Counter, increment_counter, lock_counter
from armlane.storage.sql.database import Database, Row
from armlane.storage.sql.event_history import PackedHistory, drop_middle_copies, filter_history
from armlane.storage.sql.import_repository import (
    SELECT_IMPORTS,
    SELECT_VISIBLE_HISTORIES,
    ImportRecord,
    ImportStatus,
)
from armlane.storage.sql.imported_users import hash_origin
from armlane.storage.sql.tombstones import find_erasure_times

EVENTS_PER_TRANSACTION = 25_000
USERS_PER_TRANSACTION = 1000
ABANDONED_AFTER_SECONDS = 24 * 3600

_table = schema.imported_interactions
_histories = _table.c
_imports = schema.imports.c

_SELECT_ANY_ALIAS = sa.select(schema.user_aliases.c.alias_id).limit(1)
_HAS_KEY = sa.and_(
    _histories.user_id == sa.bindparam("key_user_id"),
    _histories.import_id == sa.bindparam("key_import_id"),
    _histories.origin == sa.bindparam("key_origin"),
)


class ImportCounts(NamedTuple):
    row_count: int
    user_count: int
    item_count: int


class ImportResult(NamedTuple):
    import_id: int
    counts: ImportCounts
    erased_count: int
    """The events that were skipped because they precede their user's erasure."""


class ImportWriter:
    def __init__(self, database: Database, clock: Clock = time.time) -> None:
        self._database = database
        self._clock = clock
        self._next_write_at = -inf

    def store_import(
        self,
        source: str,
        histories: Iterable[PackedHistory],
        hit_threshold: float | None,
        get_counts: Callable[[], ImportCounts],
    ) -> ImportResult:
        """Store all of `histories`, one for each user, or none. `get_counts` is called last."""
        self._discard_abandoned_imports()
        import_id = self._begin_import(source, hit_threshold)
        try:
            erased_count = sum(
                self._insert_histories(import_id, chunk) for chunk in _chunk_histories(histories)
            )
            counts = get_counts()
            counts = counts._replace(
                row_count=counts.row_count - erased_count, user_count=self._count_users(import_id)
            )
            self._change_status(
                import_id, ImportStatus.PENDING, ImportStatus.COMPLETE, **counts._asdict()
            )
        except BaseException:
            self._discard_import(import_id)
            raise
        self._compact_histories(import_id)
        return ImportResult(import_id=import_id, counts=counts, erased_count=erased_count)

    def undo_import(self, import_id: int) -> ImportRecord:
        """Remove the events that no other import has."""
        record = self._change_status(import_id, ImportStatus.COMPLETE, ImportStatus.UNDONE)
        # The emptied rows tell the worker which users to read again.
        self._apply_to_import(import_id, _table.update().values(event_count=0, events="{}"))
        return record

    @contextmanager
    def _begin_write(self) -> Iterator[sa.Connection]:
        """Leave the lock free for as long as it was held: SQLite's writers only poll."""
        time.sleep(max(0, self._next_write_at - time.monotonic()))
        with self._database.begin_write() as connection:
            locked_at = time.monotonic()
            yield connection
        self._next_write_at = 2 * time.monotonic() - locked_at

    def _begin_import(self, source: str, hit_threshold: float | None) -> int:
        with self._begin_write() as connection:
            lock_counter(connection, Counter.IMPORT_ID)
            import_id: int = (connection.scalar(sa.select(sa.func.max(_imports.id))) or 0) + 1
            statement = schema.imports.insert().values(
                id=import_id,
                source=source,
                hit_threshold=hit_threshold,
                imported_at=self._clock(),
                status=ImportStatus.PENDING.value,
            )
            connection.execute(statement)
        return import_id

    def _insert_histories(self, import_id: int, histories: Sequence[PackedHistory]) -> int:
        """Return the number of events that were skipped for an erasure."""
        user_ids = [history.user_id for history in histories]
        with self._begin_write() as connection:
            # Erasures and merges take this lock, so each is either seen here or sees these rows.
            lock_counter(connection, Counter.LOG_SEQUENCE)
            kept_histories = _drop_erased_events(
                histories, find_erasure_times(connection, user_ids)
            )
            has_aliases = connection.scalar(_SELECT_ANY_ALIAS) is not None
            targets = find_alias_targets(connection, user_ids) if has_aliases else {}
            rows = [
                (targets[user_id], import_id, hash_origin(user_id), event_count, events)
                if user_id in targets
                else (user_id, import_id, 0, event_count, events)
                for user_id, event_count, events in kept_histories
            ]
            insert_rows(connection, _table, rows)
        return _count_events(histories) - _count_events(kept_histories)

    def _change_status(
        self, import_id: int, expected: ImportStatus, status: ImportStatus, **counts: int
    ) -> ImportRecord:
        has_id = _imports.id == import_id
        with self._begin_write() as connection:
            version = increment_counter(connection, Counter.IMPORT_ID, 1)
            row = connection.execute(SELECT_IMPORTS.where(has_id)).first()
            if row is None:
                raise InputError(f"Import {import_id} does not exist", code=ErrorCode.NOT_FOUND)
            if row.status != expected:
                raise InputError(
                    f"Import {import_id} is {row.status}; expected it to be {expected}"
                )
            statement = schema.imports.update().where(has_id)
            connection.execute(statement.values(status=status.value, version=version, **counts))
        return ImportRecord._make(row)._replace(status=status.value)

    def _discard_abandoned_imports(self) -> None:
        """Delete what a killed process left behind."""
        query = sa.select(_imports.id).where(
            _imports.status == ImportStatus.PENDING.value,
            _imports.imported_at < self._clock() - ABANDONED_AFTER_SECONDS,
        )
        with self._database.connect() as connection:
            import_ids = list(connection.scalars(query))
        for import_id in import_ids:
            self._discard_import(import_id)

    def _discard_import(self, import_id: int) -> None:
        # The commit that completes an import can succeed even though its caller sees an error.
        is_pending = sa.and_(
            _imports.id == import_id, _imports.status == ImportStatus.PENDING.value
        )
        self._apply_to_import(import_id, _table.delete().where(sa.exists().where(is_pending)))
        with self._begin_write() as connection:
            connection.execute(schema.imports.delete().where(is_pending))

    def _apply_to_import(self, import_id: int, statement: sa.Update | sa.Delete) -> None:
        is_in_import = _histories.import_id == import_id
        for user_ids in batch_parameters(self._list_users(is_in_import)):
            with self._begin_write() as connection:
                connection.execute(statement.where(is_in_import, _histories.user_id.in_(user_ids)))

    def _compact_histories(self, import_id: int) -> None:
        """Keep a file that is imported every night from multiplying the stored events."""
        earlier = _table.alias()
        earlier_count = sa.select(sa.func.count()).where(
            earlier.c.user_id == _histories.user_id, earlier.c.import_id < import_id
        )
        has_middle_history = earlier_count.scalar_subquery() > 1
        user_ids = self._list_users(_histories.import_id == import_id, has_middle_history)
        for batch in batch_parameters(user_ids):
            query = SELECT_VISIBLE_HISTORIES.where(_histories.user_id.in_(batch))
            with self._database.connect() as connection:
                rows = connection.execute(query).all()
            changes = [
                change
                for _, user_rows in groupby(rows, key=attrgetter("user_id"))
                for change in _list_compactions(list(user_rows))
            ]
            if changes:
                with self._begin_write() as connection:
                    connection.execute(_table.update().where(_HAS_KEY), changes)
                    is_empty = sa.and_(_HAS_KEY, _histories.event_count == 0)
                    connection.execute(_table.delete().where(is_empty), changes)

    def _count_users(self, import_id: int) -> int:
        query = sa.select(sa.func.count(_histories.user_id.distinct()))
        with self._database.connect() as connection:
            return connection.execute(query.where(_histories.import_id == import_id)).scalar_one()

    def _list_users(self, *conditions: sa.ColumnElement[bool]) -> list[str]:
        with self._database.connect() as connection:
            return list(
                connection.scalars(sa.select(_histories.user_id).where(*conditions).distinct())
            )


def _chunk_histories(histories: Iterable[PackedHistory]) -> Iterator[list[PackedHistory]]:
    chunk: list[PackedHistory] = []
    event_count = 0
    for history in histories:
        chunk.append(history)
        event_count += history.event_count
        if event_count >= EVENTS_PER_TRANSACTION or len(chunk) >= USERS_PER_TRANSACTION:
            yield chunk
            chunk = []
            event_count = 0
    if chunk:
        yield chunk


def _count_events(histories: Iterable[PackedHistory]) -> int:
    return sum(map(attrgetter("event_count"), histories))


def _drop_erased_events(
    histories: Iterable[PackedHistory], erasure_times: Mapping[str, float]
) -> list[PackedHistory]:
    kept_histories = []
    for packed in histories:
        if packed.user_id in erasure_times:
            history = orjson.loads(packed.events)
            is_later = [time > erasure_times[packed.user_id] for time in history["occurred_at"]]
            packed = PackedHistory.from_history(packed.user_id, filter_history(history, is_later))
        if packed.event_count:
            kept_histories.append(packed)
    return kept_histories


def _list_compactions(rows: Sequence[Row]) -> Iterator[dict[str, object]]:
    """Yield the key and the new content of each of one user's rows that holds a needless copy."""
    histories = [orjson.loads(row.events) for row in rows]
    for row, history, kept in zip(rows, histories, drop_middle_copies(histories), strict=True):
        if kept != history:
            packed = PackedHistory.from_history(row.user_id, kept)
            yield {
                "key_user_id": row.user_id,
                "key_import_id": row.import_id,
                "key_origin": row.origin,
                "event_count": packed.event_count,
                "events": packed.events,
            }
