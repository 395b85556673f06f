"""The input of a model at serving time: a batch of queries with their features."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Self

import numpy as np

from armlane.common.array_types import BoolArray, IntArray
from armlane.data.event_columns import EventColumns
from armlane.data.events import HIT_GRADE, EventType
from armlane.data.interactions import InteractionMatrix, get_event_type_flag
from armlane.data.item_features import ItemFeatures
from armlane.data.sequences import EventSequences
from armlane.data.training_data import TrainingData

RECENT_EVENT_COUNT = 100
MAX_NARROW_FILTER_SIZE = 4096


@dataclass(frozen=True)
class QueryFilter:
    """The restrictions of one request."""

    allowed_mask: BoolArray
    """By item, over the whole catalogue."""
    allows_repeats: bool = False
    """Whether items that the user has already hit can be recommended."""
    remote_items: IntArray = field(default_factory=lambda: np.empty(0, np.int32))
    """The reply of a remote arm, best first."""
    excluded_event_types: Collection[EventType] | None = None
    """If given, only these events of the user exclude an item. A dismissal always does."""
    basket_items: IntArray | None = None
    """The known items of a basket, which models then see in place of the anchor item."""

    @cached_property
    def narrow_items(self) -> IntArray | None:
        """The allowed items, if they are so few that a source should score only them."""
        if np.count_nonzero(self.allowed_mask) > MAX_NARROW_FILTER_SIZE:
            return None
        return np.flatnonzero(self.allowed_mask).astype(np.int32)

    def get_excluded_mask(self, history: InteractionMatrix) -> BoolArray:
        """Return, for each entry of the user's `history`, whether it excludes its item."""
        excluding_types = {EventType.DISMISS, *(self.excluded_event_types or ())}
        has_excluding_event = history.entries.flags & sum(map(get_event_type_flag, excluding_types))
        excluded_mask: BoolArray = has_excluding_event.astype(bool)
        if self.excluded_event_types is not None:
            return excluded_mask
        if self.allows_repeats:
            return excluded_mask | (history.has_feedback & ~history.is_hit)
        return history.has_feedback


@dataclass(frozen=True)
class QueryBatch:
    """One query for each list to be made.

    The features are current, so they can include events and items that a model was not fitted on.
    """

    interactions: InteractionMatrix
    """One row for each query."""
    user_indices: IntArray
    """Each user's row in the training data, or -1."""
    load_sequences: Callable[[IntArray, int], EventSequences]
    """Given ascending query indices and a number, returns that many of their latest events."""
    items: ItemFeatures
    filters: Mapping[int, QueryFilter] = field(default_factory=dict)
    """By query index, in ascending order. A query without restrictions is absent."""
    anchor_items: IntArray | None = None
    """For similar items: the item that each list is similar to, or -1 if it is unknown."""

    @classmethod
    def from_training_data(cls, data: TrainingData, user_indices: IntArray) -> Self:
        """Return a query for each of these users, whose history is their training data."""
        return cls(
            interactions=data.interactions.select_users(user_indices),
            user_indices=user_indices,
            load_sequences=lambda queries, length: data.sequences.select_users(
                user_indices[queries], length
            ),
            items=data.item_features,
        )

    def __len__(self) -> int:
        return len(self.user_indices)

    @cached_property
    def sequences(self) -> EventSequences:
        """Each query's recent events. They are loaded on first use, as many arms ignore order."""
        return self.load_sequences(np.arange(len(self)), RECENT_EVENT_COUNT)

    def select_queries(self, query_indices: IntArray) -> Self:
        """Return the queries at `query_indices`, which are distinct and in ascending order."""
        if len(query_indices) == len(self):
            return self
        start = query_indices.item(0)
        stop = query_indices.item(-1) + 1
        if stop - start == len(query_indices):
            interactions = self.interactions.slice_users(start, stop)
        else:
            interactions = self.interactions.select_users(query_indices)
        return type(self)(
            interactions=interactions,
            user_indices=self.user_indices[query_indices],
            load_sequences=lambda queries, length: self.load_sequences(
                query_indices[queries], length
            ),
            items=self.items,
            filters=self._select_filters(query_indices) if self.filters else {},
            anchor_items=None if self.anchor_items is None else self.anchor_items[query_indices],
        )

    def to_model_input(self) -> Self:
        """Return the queries as a model sees them.

        A query for similar items becomes an unknown user who has clicked only the anchor item.
        """
        anchor_items = self.anchor_items
        if anchor_items is None:
            return self
        item_count = self.interactions.item_count
        return type(self)(
            interactions=InteractionMatrix.from_single_clicks(anchor_items, item_count),
            user_indices=np.full_like(self.user_indices, -1),
            load_sequences=lambda queries, _: _make_single_click_sequences(anchor_items[queries]),
            items=self.items,
            filters=self.filters,
            anchor_items=anchor_items,
        )

    def get_narrow_items(self) -> IntArray | None:
        """Return every item that any query allows, if all of the queries have narrow filters."""
        if len(self.filters) < len(self):
            return None
        item_sets = {}
        for query_filter in self.filters.values():
            if query_filter.narrow_items is None:
                return None
            item_sets[id(query_filter)] = query_filter.narrow_items
        return reduce(np.union1d, item_sets.values()) if item_sets else None

    def get_excluded_mask(self) -> BoolArray:
        """Return, for each entry of `interactions`, whether it excludes its item from the list."""
        interactions = self.interactions
        excluded_mask = interactions.has_feedback
        for query_index, query_filter in self.filters.items():
            start, end = interactions.indptr[query_index : query_index + 2]
            history = interactions.slice_users(query_index, query_index + 1)
            excluded_mask[start:end] = query_filter.get_excluded_mask(history)
        return excluded_mask

    def _select_filters(self, query_indices: IntArray) -> dict[int, QueryFilter]:
        return {
            new_index: self.filters[query_index]
            for new_index, query_index in enumerate(query_indices.tolist())
            if query_index in self.filters
        }


def _make_single_click_sequences(item_indices: IntArray) -> EventSequences:
    user_indices = np.flatnonzero(item_indices >= 0)
    click_count = len(user_indices)
    clicks = EventColumns(
        user_indices=user_indices,
        item_indices=item_indices[user_indices],
        event_types=np.full(click_count, EventType.CLICK, np.uint8),
        grades=np.full(click_count, HIT_GRADE, np.float32),
        is_attributed=np.zeros(click_count, bool),
        timestamps=np.zeros(click_count),
    )
    return EventSequences.empty().add_events(clicks, len(item_indices))
