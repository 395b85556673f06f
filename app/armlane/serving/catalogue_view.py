"""The catalogue as one process serves it: the snapshot's arrays, overlaid with later edits."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

import numpy as np

from armlane.common.array_types import BoolArray, IntArray
from armlane.data.catalogue import (
    AvailabilityTimes,
    CatalogueArrays,
    ItemDetails,
    ItemRecord,
    get_property_map,
)
from armlane.data.id_index import IdIndex
from armlane.data.predicates import MATCH_ALL, Predicate, combine_predicates, evaluate_predicate
from armlane.data.properties import (
    PropertyIndex,
    PropertyMap,
    TypedValue,
    ValueRange,
    ValueType,
    get_property_values,
)
from armlane.data.query import QueryFilter
from armlane.serving.requests import RequestFilters

MAX_CACHED_MASKS = 64
"""Each takes one byte for each item."""
MAX_CACHED_VALUES = 1 << 15


class CatalogueView:
    def __init__(self, item_ids: Iterable[str], stored: CatalogueArrays) -> None:
        self.items = IdIndex(item_ids)
        self._stored = stored
        self._stored_item_count = len(self.items)
        self._availability = stored.availability
        self._edits: dict[int, ItemRecord] = {}
        self._edited_properties = PropertyIndex.empty()
        self._indexed_edits = np.empty(0, np.int32)
        self._unindexed_edits: set[int] = set()
        """They are indexed on first use, so an installation without filters does not pay for it."""
        self._filter_cache: OrderedDict[Predicate, QueryFilter] = OrderedDict()
        self._value_cache: dict[tuple[int, str], frozenset[TypedValue]] = {}

    @property
    def availability(self) -> AvailabilityTimes:
        self._availability = self._availability.cover_items(len(self.items))
        return self._availability

    def apply_edits(self, records: Iterable[ItemRecord]) -> None:
        edits = {self.items[record.item_id]: record for record in records}
        self._edits |= edits
        self._unindexed_edits.update(edits)
        self._availability = self._availability.apply_edits(edits, len(self.items))
        self._filter_cache.clear()
        self._value_cache.clear()

    def get_details(self, item_id: str) -> ItemDetails:
        item_index = self.items.get(item_id, -1)
        if record := self._edits.get(item_index):
            return record.details
        details = self._stored.details.get(item_index)
        return details or ItemDetails(title=None, categories=[], properties={})

    def get_properties(self, item_id: str) -> PropertyMap:
        return get_property_map(self.get_details(item_id))

    def get_values(self, item_index: int, name: str) -> frozenset[TypedValue]:
        """Return the item's distinct values of one property."""
        values = self._value_cache.get((item_index, name))
        if values is None:
            if len(self._value_cache) >= MAX_CACHED_VALUES:
                self._value_cache.clear()
            properties = self.get_properties(self.items.ids[item_index])
            values = frozenset(get_property_values(properties, name))
            self._value_cache[item_index, name] = values
        return values

    def get_property_types(self, name: str) -> set[ValueType]:
        self._index_edits()
        stored_types = self._stored.properties.types_by_name.get(name, set())
        return stored_types | self._edited_properties.types_by_name.get(name, set())

    def get_new_item_mask(self) -> BoolArray:
        """Return which items were first described since the snapshot."""
        is_new = np.zeros(len(self.items), bool)
        is_new[list(self._edits)] = True
        is_new[: self._stored_item_count] = False
        return is_new

    def get_filter(self, predicate: Predicate) -> QueryFilter:
        """Return a filter that allows the matching items. Requests share it, so it is read-only."""
        query_filter = self._filter_cache.pop(predicate, None)
        if query_filter is None or len(query_filter.allowed_mask) < len(self.items):
            mask = evaluate_predicate(predicate, self._match_ranges, len(self.items))
            mask.flags.writeable = False
            query_filter = QueryFilter(mask)
        self._filter_cache[predicate] = query_filter
        if len(self._filter_cache) > MAX_CACHED_MASKS:
            self._filter_cache.popitem(last=False)
        return query_filter

    def get_allowed_mask(
        self, filters: RequestFilters, predicate: Predicate = MATCH_ALL
    ) -> BoolArray:
        """Return a new mask of the items that `filters` and `predicate` allow."""
        predicate = combine_predicates(predicate, filters.get_category_predicate())
        allowed_mask = self.get_filter(predicate).allowed_mask.copy()
        allowed_mask[self.find_items(filters.exclude)] = False
        if filters.candidates is not None:
            is_candidate = np.zeros_like(allowed_mask)
            is_candidate[self.find_items(filters.candidates)] = True
            allowed_mask &= is_candidate
        return allowed_mask

    def find_items(self, item_ids: Iterable[str]) -> IntArray:
        """Return the indices of the known ids, in their order and without repeats."""
        known_ids = [item_id for item_id in dict.fromkeys(item_ids) if item_id in self.items]
        return self.items.encode(known_ids)

    def _match_ranges(self, name: str, ranges: Sequence[ValueRange]) -> BoolArray:
        self._index_edits()
        mask = np.zeros(len(self.items), bool)
        for item_indices in self._stored.properties.find_items(name, ranges):
            mask[item_indices] = True
        mask[self._indexed_edits] = False
        for item_indices in self._edited_properties.find_items(name, ranges):
            mask[item_indices] = True
        return mask

    def _index_edits(self) -> None:
        if not self._unindexed_edits:
            return
        property_maps = {
            item_index: get_property_map(self._edits[item_index].details)
            for item_index in self._unindexed_edits
        }
        self._edited_properties = self._edited_properties.apply_edits(property_maps)
        self._indexed_edits = np.fromiter(self._edits, np.int32, len(self._edits))
        self._unindexed_edits.clear()
