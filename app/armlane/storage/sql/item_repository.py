"""The catalogue. Every edit is an entry of the change log."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from armlane.data.catalogue import ItemRecord
from armlane.data.events import ChangeBatch
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import upsert_rows
from armlane.storage.sql.counters import Counter, increment_counter, lock_counter
from armlane.storage.sql.database import Database
from armlane.storage.sql.item_rows import (
    ItemEdit,
    StoredItem,
    decode_item,
    encode_item,
    select_items,
)

_items = schema.items.c


class ItemEditResult(NamedTuple):
    unknown_ids: list[str]
    """The items that were not in the catalogue before the call."""
    known_count: int
    """The number of items that were."""
    changes: ChangeBatch


class ItemRepository:
    """Each write is one transaction, and applies its edits in order."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def upsert_items(self, edits: Sequence[ItemEdit]) -> ItemEditResult:
        with self._lock_items(edit["item_id"] for edit in edits) as (connection, stored_items):
            changes = _write_items(connection, _apply_edits(stored_items, edits))
        return _create_result(stored_items.values(), changes)

    def update_items(self, edits: Sequence[ItemEdit]) -> ItemEditResult:
        """Apply the edits of the items that exist, and skip the others."""
        with self._lock_items(edit["item_id"] for edit in edits) as (connection, stored_items):
            known_edits = [edit for edit in edits if not stored_items[edit["item_id"]].is_deleted]
            changes = _write_items(connection, _apply_edits(stored_items, known_edits))
        return _create_result(stored_items.values(), changes)

    def delete_items(self, item_ids: Sequence[str]) -> ItemEditResult:
        """Clear the items' details, and stop serving them until they are upserted again."""
        with self._lock_items(item_ids) as (connection, stored_items):
            tombstones = [item.to_tombstone() for item in stored_items.values()]
            changes = _write_items(connection, tombstones)
        return _create_result(stored_items.values(), changes)

    def find_items(self, item_ids: Sequence[str]) -> list[StoredItem]:
        """Return those of the items that exist, once each, in the order of `item_ids`."""
        with self._database.connect() as connection:
            items = select_items(connection, item_ids)
        return [item for item in items.values() if not item.is_deleted]

    def list_items(self, after: str, limit: int, search: str = "") -> list[StoredItem]:
        """Return the page of items whose ids follow `after`, and whose id or title has `search`."""
        query = sa.select(schema.items).where(~_items.is_deleted, _items.item_id > after)
        if search:
            query = query.where(
                _items.item_id.icontains(search, autoescape=True)
                | _items.title.icontains(search, autoescape=True)
            )
        query = query.order_by(_items.item_id).limit(limit)
        with self._database.connect() as connection:
            return [decode_item(row) for row in connection.execute(query)]

    def list_changed_items(self, after: int) -> list[ItemRecord]:
        """Return the current state of each item that was edited after log sequence `after`."""
        query = sa.select(schema.items).where(_items.log_sequence > after)
        query = query.order_by(_items.log_sequence, _items.item_id)
        return [
            decode_item(row).to_record() for rows in self._database.stream(query) for row in rows
        ]

    @contextmanager
    def _lock_items(
        self, item_ids: Iterable[str]
    ) -> Iterator[tuple[sa.Connection, dict[str, StoredItem]]]:
        """Yield a write transaction, and the items, which no other writer can change during it."""
        with self._database.begin_write() as connection:
            lock_counter(connection, Counter.LOG_SEQUENCE)
            yield connection, select_items(connection, item_ids)


def _apply_edits(
    stored_items: dict[str, StoredItem], edits: Iterable[ItemEdit]
) -> list[StoredItem]:
    edited_items: dict[str, StoredItem] = {}
    for edit in edits:
        item_id = edit["item_id"]
        item = edited_items.get(item_id, stored_items[item_id])
        edited_items[item_id] = item.apply_edit(edit)
    return list(edited_items.values())


def _write_items(connection: sa.Connection, items: Sequence[StoredItem]) -> ChangeBatch:
    sequence = increment_counter(connection, Counter.LOG_SEQUENCE, len(items))
    upsert_rows(connection, schema.items, (encode_item(item, sequence) for item in items))
    return ChangeBatch(
        after_sequence=sequence - len(items),
        through_sequence=sequence,
        items=[item.to_record() for item in items],
    )


def _create_result(stored_items: Collection[StoredItem], changes: ChangeBatch) -> ItemEditResult:
    unknown_ids = [item.item_id for item in stored_items if item.is_deleted]
    known_count = len(stored_items) - len(unknown_ids)
    return ItemEditResult(unknown_ids=unknown_ids, known_count=known_count, changes=changes)
