"""Reads the imports and their events. `ImportWriter` changes them."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum, auto
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

import sqlalchemy as sa

from armlane.data.event_batch import EventBatch
from armlane.data.events import Event
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import batch_parameters
from armlane.storage.sql.counters import Counter
from armlane.storage.sql.database import Database, Query, Row, stream_rows
from armlane.storage.sql.event_history import HistoryBatch, merge_histories

EVENTS_PER_BATCH = 100_000
HISTORIES_PER_FETCH = 500


class ImportStatus(StrEnum):
    """Only the events of a complete import are visible."""

    PENDING = auto()
    COMPLETE = auto()
    UNDONE = auto()


class ImportRecord(NamedTuple):
    id: int
    source: str
    hit_threshold: float | None
    imported_at: float
    status: str
    row_count: int
    user_count: int
    item_count: int


_imports = schema.imports.c
_histories = schema.imported_interactions.c

# Written as a subquery on each row, so that the primary key drives the query and orders it.
_import_status = (
    sa.select(_imports.status).where(_imports.id == _histories.import_id).scalar_subquery()
)
SELECT_VISIBLE_HISTORIES = (
    sa.select(_histories.user_id, _histories.events, _histories.import_id, _histories.origin)
    .where(_import_status == ImportStatus.COMPLETE.value)
    .order_by(_histories.user_id, _histories.import_id, _histories.origin)
)
SELECT_IMPORTS = sa.select(*(_imports[field] for field in ImportRecord._fields))


class ImportRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_latest_import_id(self) -> int:
        """Return a version number that grows with every change to the imported events, from 0."""
        return self._database.read_counter(Counter.IMPORT_ID)

    def list_imports(self) -> list[ImportRecord]:
        with self._database.connect() as connection:
            rows = connection.execute(SELECT_IMPORTS.order_by(_imports.id))
            return [ImportRecord._make(row) for row in rows]

    def find_hit_threshold(self) -> float | None:
        """Return that of the latest import of ratings."""
        query = sa.select(_imports.hit_threshold).where(
            _imports.hit_threshold.is_not(None), _imports.status == ImportStatus.COMPLETE.value
        )
        with self._database.connect() as connection:
            threshold: float | None = connection.scalar(query.order_by(_imports.id.desc()).limit(1))
        return threshold

    def list_imported_users(self, after_import_id: int) -> list[str]:
        """Return the sorted ids of the users whose imported events changed after that version."""
        changed_imports = sa.select(_imports.id).where(_imports.version > after_import_id)
        query = sa.select(_histories.user_id).where(_histories.import_id.in_(changed_imports))
        with self._database.connect() as connection:
            return sorted(set(connection.scalars(query)))

    def list_item_ids(self) -> set[str]:
        """Return the items that the imported events name."""
        batches = self.stream_histories()
        return set(chain.from_iterable(batch.get_column("item_id") for batch in batches))

    def stream_user_events(self, user_ids: Sequence[str]) -> Iterator[EventBatch]:
        return map(HistoryBatch.to_event_batch, self.stream_histories(user_ids))

    def stream_events(self, user_id: str | None = None) -> Iterator[Event]:
        for batch in self.stream_histories(None if user_id is None else [user_id]):
            yield from batch.to_events()

    def stream_histories(self, user_ids: Sequence[str] | None = None) -> Iterator[HistoryBatch]:
        """Yield the events of `user_ids`, or of all users. Each is ordered by item and time."""
        queries: Iterable[Query] = [SELECT_VISIBLE_HISTORIES]
        if user_ids is not None:
            queries = (
                SELECT_VISIBLE_HISTORIES.where(_histories.user_id.in_(batch))
                for batch in batch_parameters(user_ids)
            )
        chunks = chain.from_iterable(map(self._stream_chunks, queries))
        return _batch_histories(chain.from_iterable(chunks))

    def _stream_chunks(self, query: Query) -> Iterator[Sequence[Row]]:
        with self._database.connect() as connection:
            yield from stream_rows(connection, query, HISTORIES_PER_FETCH)


def _batch_histories(rows: Iterable[Row]) -> Iterator[HistoryBatch]:
    batch = HistoryBatch(user_ids=[], histories=[])
    event_count = 0
    for user_id, user_rows in groupby(rows, key=itemgetter(0)):
        history = merge_histories([row[1] for row in user_rows])
        batch.user_ids.append(user_id)
        batch.histories.append(history)
        event_count += len(history["type"])
        if event_count >= EVENTS_PER_BATCH:
            yield batch
            batch = HistoryBatch(user_ids=[], histories=[])
            event_count = 0
    if event_count:
        yield batch
