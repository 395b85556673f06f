"""The catalogue as arrays, which processes can map into memory without parsing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
import orjson

from armlane.common.array_types import BoolArray, ByteArray, FloatArray, IntArray
from armlane.data.properties import CATEGORIES, PropertyIndex, PropertyMap


class ItemDetails(TypedDict):
    title: str | None
    categories: list[str]
    properties: dict[str, Any]


def get_property_map(details: ItemDetails) -> PropertyMap:
    """Return what rules can refer to. The categories hide a property of the same name."""
    return details["properties"] | {CATEGORIES: details["categories"]}


class ItemRecord(NamedTuple):
    """The fields of an item that serving and training use."""

    item_id: str
    expires_at: float
    """When it stops being served: 0 if it is hidden or deleted, and infinity for never."""
    details: ItemDetails
    published_at: float = -inf
    """When it starts being served, or -inf if that is unknown."""
    is_from_whole_catalogue: bool = False
    """Whether a file that lists every item has described it."""


class AvailabilityTimes(NamedTuple):
    """When each item can be served. The times are those of `ItemRecord`, by item index."""

    published_at: FloatArray
    expires_at: FloatArray
    is_described: BoolArray
    has_whole_catalogue: bool = False
    """If so, an item that only events name is not served."""

    @classmethod
    def empty(cls) -> Self:
        return cls(published_at=np.empty(0), expires_at=np.empty(0), is_described=np.empty(0, bool))

    def apply_edits(self, edits: Mapping[int, ItemRecord], item_count: int) -> Self:
        """Return a copy that covers `item_count` items."""
        padding = (0, item_count - len(self.expires_at))
        published_at = np.pad(self.published_at, padding, constant_values=-inf)
        published_at[list(edits)] = [record.published_at for record in edits.values()]
        expires_at = np.pad(self.expires_at, padding, constant_values=inf)
        expires_at[list(edits)] = [record.expires_at for record in edits.values()]
        is_described = np.pad(self.is_described, padding)
        is_described[list(edits)] = True
        adds_whole_catalogue = any(record.is_from_whole_catalogue for record in edits.values())
        return type(self)(
            published_at=published_at,
            expires_at=expires_at,
            is_described=is_described,
            has_whole_catalogue=self.has_whole_catalogue or adds_whole_catalogue,
        )

    def cover_items(self, item_count: int) -> Self:
        """Return times whose hidden mask is right for the items that events have added since."""
        if self.has_whole_catalogue and len(self.expires_at) < item_count:
            return self.apply_edits({}, item_count)
        return self

    def get_hidden_mask(self, now: float) -> BoolArray:
        """Return which items cannot be served at `now`. Items past its end can."""
        hidden_mask = (self.expires_at <= now) | (self.published_at > now)
        return hidden_mask | ~self.is_described if self.has_whole_catalogue else hidden_mask

    def get_next_change_time(self, now: float) -> float:
        """Return when the hidden mask next changes without an edit."""
        columns = (self.published_at, self.expires_at)
        return min(float(times.min(where=times > now, initial=inf)) for times in columns)


@dataclass(frozen=True, eq=False)
class ItemDetailsColumn(Mapping[int, ItemDetails]):
    """The details of the described items, by item index, stored as concatenated JSON documents."""

    offsets: IntArray
    json_bytes: ByteArray

    @classmethod
    def from_documents(cls, documents: Sequence[bytes]) -> Self:
        """An empty document stands for an item without details."""
        offsets = np.cumsum([0, *map(len, documents)])
        return cls(offsets=offsets, json_bytes=np.frombuffer(b"".join(documents), np.uint8))

    def apply_edits(self, edits: Mapping[int, ItemRecord], item_count: int) -> Self:
        content = self.json_bytes.tobytes()
        documents = [content[start:end] for start, end in pairwise(self.offsets.tolist())]
        documents += [b""] * (item_count - len(documents))
        for item_index, record in edits.items():
            documents[item_index] = orjson.dumps(record.details)
        return self.from_documents(documents)

    def __getitem__(self, item_index: int) -> ItemDetails:
        if 0 <= item_index < len(self.offsets) - 1:
            start, end = self.offsets[item_index : item_index + 2]
            if start < end:
                details: ItemDetails = orjson.loads(self.json_bytes[start:end].data)
                return details
        raise KeyError(item_index)

    def __iter__(self) -> Iterator[int]:
        return iter(np.flatnonzero(np.diff(self.offsets)).tolist())

    def __len__(self) -> int:
        return int(np.count_nonzero(np.diff(self.offsets)))


@dataclass(frozen=True)
class CatalogueArrays:
    """Columns by item index. An item that first appeared after the last edit is past their ends."""

    details: ItemDetailsColumn
    availability: AvailabilityTimes
    properties: PropertyIndex

    @classmethod
    def empty(cls) -> Self:
        return cls(
            details=ItemDetailsColumn.from_documents([]),
            availability=AvailabilityTimes.empty(),
            properties=PropertyIndex.empty(),
        )

    def apply_edits(self, edits: Mapping[int, ItemRecord], item_count: int) -> Self:
        if not edits:
            return self
        property_maps = {index: get_property_map(record.details) for index, record in edits.items()}
        return type(self)(
            details=self.details.apply_edits(edits, item_count),
            availability=self.availability.apply_edits(edits, item_count),
            properties=self.properties.apply_edits(property_maps),
        )
