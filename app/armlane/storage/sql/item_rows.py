"""An item as it is stored: its edits, and its conversion to and from a row of `items`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import orjson
import sqlalchemy as sa

from armlane.data.catalogue import ItemDetails, ItemRecord
from armlane.data.limits import validate_properties
from armlane.errors import InputError
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import RowValues, batch_parameters
from armlane.storage.sql.database import Row

type ItemEdit = Mapping[str, Any]
"""`item_id` and any other fields of `StoredItem`. Omitted fields keep their values.

`properties` sets only the properties that it names, and removes those whose value is None.
"""

_SELECT_BY_ID = sa.select(schema.items).where(
    schema.items.c.item_id.in_(sa.bindparam("item_ids", expanding=True))
)


@dataclass(frozen=True, slots=True)
class StoredItem:
    """An item. The fields that `PUT /items` can set have the same names here."""

    item_id: str
    title: str | None = None
    categories: list[str] = field(default_factory=list)
    properties: dict[str, Any] = field(default_factory=dict)
    hidden: bool = False
    published_at: float | None = None
    expires_at: float | None = None
    is_deleted: bool = False
    is_from_whole_catalogue: bool = False

    def apply_edit(self, edit: ItemEdit) -> StoredItem:
        """Return the edited item, which is not deleted."""
        fields = {**edit, "is_deleted": False}
        if "properties" in edit:
            fields["properties"] = self._merge_properties(edit["properties"])
        return replace(self, **fields)

    def to_tombstone(self) -> StoredItem:
        """Return the deleted item. It stays hidden, so that a later edit cannot publish it."""
        return StoredItem(
            item_id=self.item_id,
            hidden=self.hidden,
            is_deleted=True,
            is_from_whole_catalogue=self.is_from_whole_catalogue,
        )

    def to_record(self) -> ItemRecord:
        expires_at = inf if self.expires_at is None else self.expires_at
        return ItemRecord(
            item_id=self.item_id,
            expires_at=0.0 if self.hidden or self.is_deleted else expires_at,
            details=ItemDetails(
                title=self.title, categories=self.categories, properties=self.properties
            ),
            published_at=-inf if self.published_at is None else self.published_at,
            is_from_whole_catalogue=self.is_from_whole_catalogue,
        )

    def _merge_properties(self, changes: dict[str, Any]) -> dict[str, Any]:
        properties = self.properties | changes
        for name, value in changes.items():
            if value is None:
                del properties[name]
        try:
            return validate_properties(properties)
        except ValueError as error:
            raise InputError(
                f"The properties of item {self.item_id!r} cannot be merged with its stored ones. "
                f"{error}"
            ) from None


def select_items(connection: sa.Connection, item_ids: Iterable[str]) -> dict[str, StoredItem]:
    """Return an item for each id, in their order. An unknown id gets a tombstone."""
    unique_ids = dict.fromkeys(item_ids)
    stored_items = {
        row.item_id: decode_item(row)
        for batch in batch_parameters(unique_ids)
        for row in connection.execute(_SELECT_BY_ID, {"item_ids": batch}).all()
    }
    return {
        item_id: stored_items.get(item_id) or StoredItem(item_id, is_deleted=True)
        for item_id in unique_ids
    }


def encode_item(item: StoredItem, log_sequence: int) -> RowValues:
    return (
        item.item_id,
        item.title,
        orjson.dumps(item.categories).decode(),
        orjson.dumps(item.properties).decode(),
        item.hidden,
        item.expires_at,
        item.is_deleted,
        log_sequence,
        item.published_at,
        item.is_from_whole_catalogue,
    )


def decode_item(row: Row) -> StoredItem:
    (
        item_id,
        title,
        categories,
        properties,
        is_hidden,
        expires_at,
        is_deleted,
        _log_sequence,
        published_at,
        is_from_whole_catalogue,
    ) = row
    return StoredItem(
        item_id=item_id,
        title=title,
        categories=orjson.loads(categories),
        properties=orjson.loads(properties),
        hidden=is_hidden,
        published_at=published_at,
        expires_at=expires_at,
        is_deleted=is_deleted,
        is_from_whole_catalogue=is_from_whole_catalogue,
    )
