"""Exponentially decayed counts of positive events by item, at several half-lives.

A half-life is a number of events, not a duration. One set of half-lives therefore fits both a news
site and a quiet shop, and historical events that arrive all at once decay as they originally did.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from armlane.common.array_types import FloatArray, IntArray
from armlane.data.interactions import InteractionMatrix

HALF_LIVES = np.array([30, 300, 3000, 30_000, np.inf])
"""In events. The last one gives the plain count."""

ORDERED_EVENT_COUNT = 300_000
"""The latest events, whose order is taken into account. Older ones have decayed to about 0."""
MAX_ARRIVAL_DELAY = 1000
"""An event that is older than this many stored ones is a backfill, and is aged by its timestamp."""
LEADER_COUNT = 128
"""The items with the highest counts that are tracked for each half-life."""
MAX_LEADER_COUNT = 1024
MAX_SCALE_OFFSET = 15_000
"""Keeps 2^(offset / 30) far below the largest float64."""

_DECAY_RATES = (np.log(2) / HALF_LIVES)[:, np.newaxis]


@dataclass(frozen=True)
class TrendCounts:
    """The counts as of a snapshot. A user counts once for an item, at their latest event on it."""

    counts: FloatArray
    """Shape (half-lives, items). The latest event has the weight 1."""
    timestamps: FloatArray
    """Of the latest events, in ascending order."""

    @classmethod
    def from_interactions(cls, interactions: InteractionMatrix) -> Self:
        is_positive = interactions.is_positive
        item_indices = interactions.item_indices[is_positive]
        timestamps = interactions.entries.timestamps[is_positive]
        latest_timestamps = np.sort(timestamps)[-ORDERED_EVENT_COUNT:]
        # Events with one timestamp have no order, so they share their weight. Group 0 holds the
        # oldest events, and all events of a history without times.
        group_timestamps = np.unique(latest_timestamps)
        groups = group_timestamps.searchsorted(timestamps)
        group_weights = _compute_group_weights(np.bincount(groups))
        counts = [
            np.bincount(item_indices, weights[groups], interactions.item_count)
            for weights in group_weights
        ]
        return cls(counts=np.array(counts, np.float64), timestamps=latest_timestamps)


class TrendLeaders(NamedTuple):
    """A superset of the items with the highest count at each half-life."""

    item_indices: IntArray
    counts: FloatArray
    """Shape (half-lives, leaders)."""
    max_other_counts: FloatArray
    """Shape (half-lives, 1). No other item has a higher count."""


class TrendRanking(NamedTuple):
    """Both have the shape (half-lives, items), with the highest count first."""

    item_indices: IntArray
    counts: FloatArray
    """As float32, and -inf for an item without events."""

    @classmethod
    def from_counts(cls, item_indices: IntArray, counts: FloatArray, length: int) -> Self:
        order = np.argsort(-counts, axis=1)[:, :length]
        sorted_counts = np.take_along_axis(counts, order, axis=1).astype(np.float32)
        return cls(item_indices[order], np.where(sorted_counts > 0, sorted_counts, -np.inf))


class TrendTracker:
    """The counts of a snapshot, updated with each later event.

    Instead of decaying every count, it gives each event a larger weight than the one before. An
    event therefore changes only its own item's count, and the order of the other items holds.
    """

    def __init__(self, stored: TrendCounts) -> None:
        self.latest_timestamp = float(stored.timestamps.max(initial=0))
        """The clock of the event stream. Features use it, so a replayed log gives equal results."""
        self._stored_timestamps = stored.timestamps
        self._scaled_counts = stored.counts.copy()
        self._scaled_totals = stored.counts.sum(axis=1, keepdims=True)
        self._offset = 0
        """The events since the scaled counts were equal to the counts."""
        self._scales = np.ones_like(self._scaled_totals)
        self._scaled_max_other_counts = np.zeros_like(self._scaled_totals)
        self._is_leader = np.zeros(self.item_count, bool)
        self._leader_items = np.arange(self.item_count, dtype=np.int32)
        self._leaders: TrendLeaders | None = None
        self._ranking: TrendRanking | None = None
        self._prune_leaders()

    @property
    def item_count(self) -> int:
        return int(self._scaled_counts.shape[1])

    @property
    def totals(self) -> FloatArray:
        """Shape (half-lives, 1): the sum over all items, plus 1 so that it can be a divisor."""
        return self._scaled_totals * self._scales + 1

    def get_counts(self, item_indices: IntArray) -> FloatArray:
        """Return an array of shape (half-lives, len(item_indices))."""
        return self._scaled_counts.take(item_indices, axis=1) * self._scales

    def get_leaders(self) -> TrendLeaders:
        if self._leaders is None:
            self._leaders = TrendLeaders(
                item_indices=self._leader_items,
                counts=self.get_counts(self._leader_items),
                max_other_counts=self._scaled_max_other_counts * self._scales,
            )
        return self._leaders

    def rank_leaders(self) -> TrendRanking:
        if self._ranking is None:
            item_indices, counts, _ = self.get_leaders()
            self._ranking = TrendRanking.from_counts(item_indices, counts, LEADER_COUNT)
        return self._ranking

    def rank_items(self, item_indices: IntArray) -> TrendRanking:
        counts = self.get_counts(item_indices)
        return TrendRanking.from_counts(item_indices, counts, len(item_indices))

    def add_items(self, item_count: int) -> None:
        """Grow to `item_count` items."""
        if added_count := item_count - self.item_count:
            self._scaled_counts = np.pad(self._scaled_counts, ((0, 0), (0, added_count)))
            self._is_leader = np.pad(self._is_leader, (0, added_count))

    def add_events(self, item_indices: IntArray, timestamps: FloatArray) -> None:
        """Count these events, which are in the order of their arrival."""
        stored_ages = len(self._stored_timestamps) - self._stored_timestamps.searchsorted(
            timestamps, side="right"
        )
        is_current = stored_ages <= MAX_ARRIVAL_DELAY
        current_timestamps = timestamps[is_current]
        if len(current_timestamps):
            self.latest_timestamp = float(current_timestamps.max())
        later_event_counts = len(current_timestamps) - is_current.cumsum()
        ages = np.where(is_current, later_event_counts, stored_ages)

        self._advance(len(current_timestamps))
        weights = np.exp(_DECAY_RATES * (self._offset - ages))
        np.add.at(self._scaled_counts.T, item_indices, weights.T)
        self._scaled_totals += weights.sum(axis=1, keepdims=True)
        self._add_leaders(item_indices)

    def _advance(self, event_count: int) -> None:
        self._offset += event_count
        self._scales = np.exp(-_DECAY_RATES * self._offset)
        if self._offset > MAX_SCALE_OFFSET:
            for scaled in (self._scaled_counts, self._scaled_totals, self._scaled_max_other_counts):
                scaled *= self._scales
            self._offset = 0
            self._scales = np.ones_like(self._scales)

    def _add_leaders(self, item_indices: IntArray) -> None:
        self._leaders = None
        self._ranking = None
        new_items = item_indices[~self._is_leader[item_indices]]
        if len(new_items):
            self._is_leader[new_items] = True
            self._leader_items = np.append(self._leader_items, np.unique(new_items))
        if len(self._leader_items) > MAX_LEADER_COUNT:
            self._prune_leaders()

    def _prune_leaders(self) -> None:
        items = self._leader_items
        if len(items) > LEADER_COUNT:
            counts = self._scaled_counts[:, items]
            order = np.argpartition(-counts, LEADER_COUNT, axis=1)
            best_dropped = np.take_along_axis(counts, order[:, LEADER_COUNT, np.newaxis], axis=1)
            self._scaled_max_other_counts = np.maximum(self._scaled_max_other_counts, best_dropped)
            self._leader_items = items[np.unique(order[:, :LEADER_COUNT])]
        self._is_leader[items] = False
        self._is_leader[self._leader_items] = True


def _compute_group_weights(group_sizes: IntArray) -> FloatArray:
    """Return the mean weight of an event in each group, oldest first, for each half-life."""
    min_ages = group_sizes.sum() - group_sizes.cumsum()
    rates = _DECAY_RATES[:-1]
    geometric_sums = np.exp(-rates * min_ages) * np.expm1(-rates * group_sizes) / np.expm1(-rates)
    return np.vstack((geometric_sums / group_sizes, np.ones(len(group_sizes))))
