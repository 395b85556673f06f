"""Boosts, caps and pins: selects one list from a longer ranking.

A boost acts on ranks, not on scores, whose scale and sign differ between arms. The item of rank r
has the priority 1 / r times its multipliers, so a multiplier of 3 lifts rank 30 to about rank 10.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from math import ceil, prod
from typing import NamedTuple, Protocol

import numpy as np

from armlane.common.array_types import BoolArray
from armlane.data.merchandising import PINNED_SOURCE
from armlane.data.predicates import AnyOf, Condition, Not, Predicate
from armlane.data.properties import TypedValue
from armlane.data.query import QueryFilter
from armlane.ranking.rules import MIN_LENGTH_FOR_NEW_ITEM, NEW_ITEM_SOURCE
from armlane.retrieval.candidates import DEPTH_GROWTH
from armlane.retrieval.ranked_batch import RankedList, encode_sources, score_by_rank

MAX_RANKING_DEPTH = 10_000
"""A boost reaches the items down to this rank."""
MAX_INITIAL_DEPTH_FACTOR = 3


class PropertyLookup(Protocol):
    def get_values(self, item_index: int, name: str) -> Collection[TypedValue]: ...

    def get_filter(self, predicate: Predicate) -> QueryFilter: ...


class ItemBoost(NamedTuple):
    mask: BoolArray
    multiplier: float


class ItemPin(NamedTuple):
    item_index: int
    position: int
    """Counted from 1."""


@dataclass(frozen=True)
class Arrangement:
    boosts: Sequence[ItemBoost]
    pins: Sequence[ItemPin]
    max_per_property: Mapping[str, int]
    properties: PropertyLookup

    @cached_property
    def max_multiplier(self) -> float:
        return prod(max(1.0, boost.multiplier) for boost in self.boosts)


class _Entry(NamedTuple):
    item_index: int
    score: float
    source: str
    is_promoted: bool = False


class _Selection:
    """Items that respect the caps, in the order of their addition."""

    def __init__(self, arrangement: Arrangement, entries: Iterable[_Entry]) -> None:
        self.entries: list[_Entry] = []
        self._item_indices: set[int] = set()
        self._arrangement = arrangement
        self._counts: dict[tuple[str, TypedValue], int] = defaultdict(int)
        self._full_groups: set[tuple[str, TypedValue]] = set()
        for entry in entries:
            self._add_entry(entry, self._get_groups(entry.item_index))

    def offer_entry(self, entry: _Entry) -> None:
        """Add `entry` unless its item is already selected or would exceed a cap."""
        groups = self._get_groups(entry.item_index)
        if entry.item_index not in self._item_indices and self._full_groups.isdisjoint(groups):
            self._add_entry(entry, groups)

    def get_addable_mask(self) -> BoolArray:
        """Return which items `offer_entry` would still add."""
        conditions = [
            Condition(name, "in", tuple(value for key, value in self._full_groups if key == name))
            for name in self._arrangement.max_per_property
        ]
        has_room = self._arrangement.properties.get_filter(Not(AnyOf(tuple(conditions))))
        mask = has_room.allowed_mask.copy()
        mask[list(self._item_indices)] = False
        return mask

    def _get_groups(self, item_index: int) -> list[tuple[str, TypedValue]]:
        get_values = self._arrangement.properties.get_values
        names = self._arrangement.max_per_property
        return [(name, value) for name in names for value in get_values(item_index, name)]

    def _add_entry(self, entry: _Entry, groups: Iterable[tuple[str, TypedValue]]) -> None:
        self.entries.append(entry)
        self._item_indices.add(entry.item_index)
        for group in groups:
            self._counts[group] += 1
            if self._counts[group] >= self._arrangement.max_per_property[group[0]]:
                self._full_groups.add(group)


class ListArranger:
    """Arranges one list. It takes rankings of length `depth` until the list is final."""

    def __init__(
        self,
        arrangement: Arrangement,
        list_length: int,
        eligible_pins: Iterable[ItemPin],
    ) -> None:
        self._arrangement = arrangement
        self._list_length = list_length
        self._positions_by_item = _resolve_pins(eligible_pins, list_length)
        self._entries = [_Entry(item, 0.0, PINNED_SOURCE) for item in self._positions_by_item]
        self._addable_mask: BoolArray | None = None
        factor = min(arrangement.max_multiplier, MAX_INITIAL_DEPTH_FACTOR) + 1
        self.depth = ceil(list_length * factor)

    def restrict_filter(self, query_filter: QueryFilter) -> QueryFilter:
        """Return the filter of the next ranking, without the items that the caps rule out."""
        if self._addable_mask is None:
            return query_filter
        return replace(query_filter, allowed_mask=query_filter.allowed_mask & self._addable_mask)

    def consume_ranking(self, ranking: RankedList, *, is_exhausted: bool = False) -> bool:
        """Select from `ranking`, and return whether the list is final."""
        is_exhausted = is_exhausted or len(ranking.item_indices) < self.depth
        if not is_exhausted and ranking.source_runs[-1][0] == NEW_ITEM_SOURCE:
            ranking = self._reserve_new_item(ranking)
        # Without boosts, no deeper item can displace one of this ranking.
        is_order_final = (
            is_exhausted or self.depth >= MAX_RANKING_DEPTH or not self._arrangement.boosts
        )
        selection = self._select_entries(ranking, is_order_final=is_order_final)
        if is_exhausted or len(selection.entries) == self._list_length:
            self._entries = selection.entries
            return True
        if is_order_final:
            self._entries = selection.entries
            self._addable_mask = selection.get_addable_mask()
        self.depth = min(self.depth * DEPTH_GROWTH, MAX_RANKING_DEPTH)
        return False

    def build_list(self, fallback_sources: Collection[str]) -> RankedList:
        pin_count = len(self._positions_by_item)
        entries = self._entries[pin_count:]
        entries.sort(key=lambda entry: entry.source == NEW_ITEM_SOURCE)
        for pinned in self._entries[:pin_count]:
            entries.insert(self._positions_by_item[pinned.item_index] - 1, pinned)
        return RankedList(
            item_indices=[entry.item_index for entry in entries],
            scores=self._get_scores(entries),
            source_runs=encode_sources(entry.source for entry in entries),
            is_fallback=len(entries) < self._list_length
            or any(entry.source in fallback_sources and not entry.is_promoted for entry in entries),
        )

    def _reserve_new_item(self, ranking: RankedList) -> RankedList:
        """Select the new item that ends `ranking` ahead of all others, and return the rest."""
        *item_indices, new_item = ranking.item_indices
        if self._list_length >= max(MIN_LENGTH_FOR_NEW_ITEM, len(self._entries) + 1):
            selection = _Selection(self._arrangement, self._entries)
            selection.offer_entry(_Entry(new_item, ranking.scores[-1], NEW_ITEM_SOURCE))
            self._entries = selection.entries
        return ranking._replace(item_indices=item_indices)

    def _select_entries(self, ranking: RankedList, *, is_order_final: bool) -> _Selection:
        selection = _Selection(self._arrangement, self._entries)
        for entry in self._order_entries(ranking, is_order_final=is_order_final):
            if len(selection.entries) == self._list_length:
                break
            selection.offer_entry(entry)
        return selection

    def _order_entries(self, ranking: RankedList, *, is_order_final: bool) -> Iterator[_Entry]:
        """Yield entries by priority, for as long as no deeper item could have a higher one."""
        item_indices = ranking.item_indices
        sources = ranking.get_sources()
        multipliers = np.ones(len(item_indices))
        for mask, multiplier in self._arrangement.boosts:
            multipliers[mask.take(item_indices)] *= multiplier
        priorities = multipliers / np.arange(1, len(item_indices) + 1)
        order = (-priorities).argsort(kind="stable")
        if not is_order_final:
            min_priority = self._arrangement.max_multiplier / (len(item_indices) + 1)
            order = order[: np.count_nonzero(priorities >= min_priority)]
        for index, multiplier in zip(order.tolist(), multipliers[order].tolist(), strict=True):
            yield _Entry(item_indices[index], ranking.scores[index], sources[index], multiplier > 1)

    def _get_scores(self, entries: Sequence[_Entry]) -> list[float]:
        """Scores never rise along a list, and do not reveal a stored boost's multiplier."""
        if self._arrangement.boosts or self._positions_by_item:
            return score_by_rank(len(entries))
        return list(accumulate((entry.score for entry in entries), min))


def _resolve_pins(pins: Iterable[ItemPin], list_length: int) -> dict[int, int]:
    """Return the position of each pinned item, in ascending order of position."""
    positions_by_item: dict[int, int] = {}
    for item_index, position in pins:
        if position <= list_length and position not in positions_by_item.values():
            positions_by_item.setdefault(item_index, position)
    return dict(sorted(positions_by_item.items(), key=lambda pin: pin[1]))
