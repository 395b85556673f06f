"""Loads a catalogue file of any size while the service keeps accepting feedback.

Item edits and feedback share one lock, so the load is a series of short transactions. Everything is
validated before the first, and repeating an interrupted load completes it.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from itertools import batched
from typing import NamedTuple

import sqlalchemy as sa

from armlane.errors import InputError
from armlane.storage.sql import schema
from armlane.storage.sql.database import Database
from armlane.storage.sql.import_repository import ImportRepository
from armlane.storage.sql.item_repository import ItemRepository
from armlane.storage.sql.item_rows import ItemEdit, select_items

ITEMS_PER_TRANSACTION = 1000
MAX_DELETED_FRACTION = 0.5
"""A file that omits more of the stored items is more likely to be truncated than complete."""
MIN_DESCRIBED_FRACTION = 0.5
"""A file that describes fewer of the items in events is only a part of the catalogue."""

_SELECT_STORED_IDS = sa.select(schema.items.c.item_id).where(~schema.items.c.is_deleted)
_SELECT_FEEDBACK_ITEM_IDS = sa.select(schema.feedback.c.item_id).distinct()


class LoadMode(Enum):
    """After a whole catalogue has been loaded, an id that appears only in events is not served."""

    UPDATE = auto()
    """The file changes some fields, such as prices. It is never a whole catalogue."""
    MERGE = auto()
    """The file describes items. It is a whole catalogue if it has most of those in events."""
    REPLACE = auto()
    """The file is a whole catalogue, and all other items are deleted."""
    FORCE_REPLACE = auto()
    """As REPLACE, without the limit of MAX_DELETED_FRACTION."""


class LoadResult(NamedTuple):
    created_count: int
    updated_count: int
    unchanged_count: int
    deleted_count: int
    is_whole_catalogue: bool


class CatalogueLoader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._items = ItemRepository(database)

    def load_items(
        self,
        edits: Sequence[ItemEdit],
        mode: LoadMode,
        *,
        on_progress: Callable[[float], None] = lambda fraction: None,
        is_dry_run: bool = False,
    ) -> LoadResult:
        """Apply `edits`, one for each item. An InputError means that nothing was written."""
        listed_ids = {edit["item_id"] for edit in edits}
        stored_ids = self._select_ids(_SELECT_STORED_IDS)
        deleted_ids = _list_deleted_ids(listed_ids, stored_ids, mode)
        is_whole_catalogue = self._is_whole_catalogue(listed_ids, mode)
        flag = {"is_from_whole_catalogue": True} if is_whole_catalogue else {}
        effective_edits = list(self._find_effective_edits({**edit, **flag} for edit in edits))

        if not is_dry_run:
            _write_in_batches(self._items.upsert_items, effective_edits, on_progress)
            _write_in_batches(self._items.delete_items, deleted_ids, lambda fraction: None)
        created_count = len(listed_ids - stored_ids)
        return LoadResult(
            created_count=created_count,
            updated_count=len(effective_edits) - created_count,
            unchanged_count=len(edits) - len(effective_edits),
            deleted_count=len(deleted_ids),
            is_whole_catalogue=is_whole_catalogue,
        )

    def _is_whole_catalogue(self, listed_ids: set[str], mode: LoadMode) -> bool:
        if mode is not LoadMode.MERGE:
            return mode is not LoadMode.UPDATE
        event_item_ids = self._select_ids(_SELECT_FEEDBACK_ITEM_IDS)
        event_item_ids |= ImportRepository(self._database).list_item_ids()
        return len(event_item_ids & listed_ids) >= MIN_DESCRIBED_FRACTION * len(event_item_ids)

    def _find_effective_edits(self, edits: Iterator[ItemEdit]) -> Iterator[ItemEdit]:
        """Yield the edits that change their item. Raise InputError if one cannot be applied."""
        for batch in batched(edits, ITEMS_PER_TRANSACTION, strict=False):
            with self._database.connect() as connection:
                stored_items = select_items(connection, [edit["item_id"] for edit in batch])
            for edit in batch:
                stored_item = stored_items[edit["item_id"]]
                if stored_item.apply_edit(edit) != stored_item:
                    yield edit

    def _select_ids(self, query: sa.Select[str]) -> set[str]:
        return {item_id for rows in self._database.stream(query) for (item_id,) in rows}


def _list_deleted_ids(listed_ids: set[str], stored_ids: set[str], mode: LoadMode) -> list[str]:
    if mode in (LoadMode.UPDATE, LoadMode.MERGE):
        return []
    if not listed_ids:
        raise InputError("The file has no items; expected at least one to replace the catalogue")
    deleted_ids = sorted(stored_ids - listed_ids)
    if mode is LoadMode.REPLACE and len(deleted_ids) > MAX_DELETED_FRACTION * len(stored_ids):
        raise InputError(
            f"The file would delete {len(deleted_ids):,} of the {len(stored_ids):,} stored items; "
            f"expected at most {MAX_DELETED_FRACTION:.0%}. If the file is complete, pass --force"
        )
    return deleted_ids


def _write_in_batches[T](
    write: Callable[[Sequence[T]], object],
    values: Sequence[T],
    on_progress: Callable[[float], None],
) -> None:
    for start in range(0, len(values), ITEMS_PER_TRANSACTION):
        batch = values[start : start + ITEMS_PER_TRANSACTION]
        started_at = time.monotonic()
        write(batch)
        # SQLite's writers poll for the lock instead of queueing, so they would starve otherwise.
        time.sleep(time.monotonic() - started_at)
        on_progress((start + len(batch)) / len(values))
