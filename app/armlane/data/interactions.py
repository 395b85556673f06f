"""The interaction matrix: the state of each user-item pair that has any history."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from armlane.common.array_types import BoolArray, FloatArray, IntArray
from armlane.common.csr import CsrMatrix
from armlane.common.jit import (
    ByteVector,
    DoubleVector,
    FloatVector,
    IntVector,
    Out,
    jit,
    jit_inline,
)
from armlane.data.event_columns import EventColumns
from armlane.data.events import HIT_GRADE, EventType
from armlane.data.row_selection import expand_indptr, select_entries


class Signal(IntEnum):
    """The kind of feedback on a pair. A higher signal overrides a lower one."""

    IGNORED = 0
    """Served without feedback."""
    VIEWED = 1
    """The highest signal with which an item can still be recommended."""
    DISMISSED = 2
    CLICKED = 3
    RATED = 4


MAX_ITEMS_PER_USER = 10_000
"""Bounds the work that one user causes, in training and in each of their requests."""

SERVED_FLAG = 1 << 7
"""The item was in one of the user's lists. Flags survive later feedback."""


def get_event_type_flag(event_type: EventType) -> int:
    """Return the flag that marks a pair with at least one event of this type."""
    return 1 << event_type


_SIGNAL_BY_EVENT_TYPE = {
    EventType.CLICK: Signal.CLICKED,
    EventType.PURCHASE: Signal.CLICKED,
    EventType.RATING: Signal.RATED,
    EventType.DISMISS: Signal.DISMISSED,
    EventType.VIEW: Signal.VIEWED,
    EventType.ADD_TO_CART: Signal.CLICKED,
    EventType.REFUND: Signal.CLICKED,  # Its grade of 0 replaces that of the purchase.
}
_SIGNAL_LOOKUP = np.array([_SIGNAL_BY_EVENT_TYPE[event_type] for event_type in EventType], np.uint8)


class InteractionColumns(NamedTuple):
    """The entries of an interaction matrix, as parallel arrays."""

    item_indices: IntVector
    grades: FloatVector
    signals: ByteVector
    flags: ByteVector
    timestamps: DoubleVector
    """Unix time of the event that set the grade, or 0 if it is unknown."""

    @classmethod
    def allocate(cls, entry_count: int) -> Self:
        """Return uninitialised columns."""
        return cls(
            item_indices=np.empty(entry_count, np.int32),
            grades=np.empty(entry_count, np.float32),
            signals=np.empty(entry_count, np.uint8),
            flags=np.empty(entry_count, np.uint8),
            timestamps=np.empty(entry_count, np.float64),
        )

    def take(self, selection: IntArray | slice) -> Self:
        return type(self)._make([column[selection] for column in self])


@dataclass(frozen=True)
class InteractionMatrix:
    """Users by items in CSR layout, with one entry for each pair and rows sorted by item."""

    indptr: IntArray
    entries: InteractionColumns
    item_count: int

    @classmethod
    def empty(cls, user_count: int = 0, item_count: int = 0) -> Self:
        return cls(np.zeros(user_count + 1, np.int32), InteractionColumns.allocate(0), item_count)

    @classmethod
    def from_events(cls, events: EventColumns, user_count: int, item_count: int) -> Self:
        return cls.empty().add_events(events, user_count, item_count)

    @classmethod
    def from_single_clicks(cls, item_indices: IntArray, item_count: int) -> Self:
        """Return one user for each item, who has clicked only that item. Item -1 is no click."""
        has_click = item_indices >= 0
        indptr = np.append(0, np.cumsum(has_click)).astype(np.int32)
        entries = _make_uniform_entries(item_indices[has_click], HIT_GRADE, Signal.CLICKED, flags=0)
        return cls(indptr, entries, item_count)

    @property
    def user_count(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def user_indices(self) -> IntArray:
        """The user of each entry."""
        return expand_indptr(self.indptr)

    @property
    def item_indices(self) -> IntArray:
        """The item of each entry."""
        return self.entries.item_indices

    @property
    def is_hit(self) -> BoolArray:
        return self.entries.grades >= HIT_GRADE

    @property
    def has_feedback(self) -> BoolArray:
        """Whether each entry has a signal that excludes its item, so more than a view."""
        return self.entries.signals > Signal.VIEWED.value

    @property
    def is_positive(self) -> BoolArray:
        """Whether each entry shows interest: a hit or a view."""
        is_view: BoolArray = self.entries.signals == Signal.VIEWED.value
        return self.is_hit | is_view

    @property
    def was_served(self) -> BoolArray:
        return (self.entries.flags & SERVED_FLAG).astype(bool)

    def count_by_user(self, mask: BoolArray) -> IntArray:
        """Return how many of the entries in `mask` each user has."""
        return np.diff(select_entries(self.indptr, mask).indptr)

    def count_hits_by_item(self) -> FloatArray:
        """Return how many users have hit each item, as float32."""
        counts = np.bincount(self.item_indices[self.is_hit], minlength=self.item_count)
        return counts.astype(np.float32)

    def get_positive_matrix(
        self, *, is_graded: bool = False, item_count: int | None = None
    ) -> CsrMatrix:
        """Return the positive entries among the first `item_count` items, as 1 or as grades."""
        entries = self.entries
        positives = CsrMatrix(
            indptr=np.empty_like(self.indptr),
            indices=np.empty_like(entries.item_indices),
            data=np.empty_like(entries.grades),
            column_count=self.item_count if item_count is None else item_count,
        )
        _copy_positives(self.indptr, entries, is_graded, positives)
        positive_count = positives.indptr.item(-1)
        return CsrMatrix(
            positives.indptr,
            positives.indices[:positive_count],
            positives.data[:positive_count],
            positives.column_count,
        )

    def has_positive_entry(self, user_index: int, item_index: int) -> bool:
        """Return whether this user has hit or viewed this item. User -1 has not."""
        start = self.indptr.item(user_index)
        end = self.indptr.item(user_index + 1)
        entry = start + int(self.item_indices[start:end].searchsorted(item_index))
        if entry >= end or self.item_indices.item(entry) != item_index:
            return False
        is_view = self.entries.signals.item(entry) == Signal.VIEWED
        return bool(is_view or self.entries.grades.item(entry) >= HIT_GRADE)

    def filter_entries(self, mask: BoolArray) -> Self:
        """Keep only the entries in `mask`. The shape is unchanged."""
        indptr, entry_indices = select_entries(self.indptr, mask)
        return type(self)(indptr, self.entries.take(entry_indices), self.item_count)

    def limit_row_lengths(self, max_length: int) -> Self:
        """Cut each longer row to its dismissals and then its latest entries."""
        long_rows = np.flatnonzero(np.diff(self.indptr) > max_length)
        if not len(long_rows):
            return self
        is_kept = np.ones(len(self.item_indices), bool)
        for row in long_rows.tolist():
            entries = self.slice_users(row, row + 1).entries
            is_dismissed = entries.flags & get_event_type_flag(EventType.DISMISS)
            order = np.lexsort((entries.signals, entries.timestamps, is_dismissed))
            is_kept[self.indptr[row] + order[:-max_length]] = False
        return self.filter_entries(is_kept)

    def drop_items_from(self, item_count: int) -> Self:
        """Drop the entries of the items that a model of `item_count` items does not cover."""
        if self.item_count <= item_count:
            return self
        return self.filter_entries(self.item_indices < item_count)

    def select_users(self, user_indices: IntArray) -> Self:
        """Return the rows of these users, in this order. User -1 gets an empty row."""
        starts = self.indptr.take(user_indices)
        lengths = np.maximum(self.indptr.take(user_indices + 1) - starts, 0)
        indptr = np.zeros(len(user_indices) + 1, np.int32)
        np.add.accumulate(lengths, out=indptr[1:])
        entries = InteractionColumns.allocate(indptr.item(-1))
        _copy_rows(self.entries, starts, indptr, entries)
        return type(self)(indptr, entries, self.item_count)

    def slice_users(self, start: int, stop: int) -> Self:
        """Return the rows from `start` to `stop` without copying their entries."""
        indptr = self.indptr[start : stop + 1]
        entry_slice = slice(indptr.item(0), indptr.item(-1))
        entries = self.entries.take(entry_slice)
        return type(self)(indptr - entry_slice.start, entries, self.item_count)

    def add_events(self, events: EventColumns, user_count: int, item_count: int) -> Self:
        """Return a matrix of the given shape that includes `events`.

        Each pair keeps its highest signal. Among equal signals the latest timestamp decides, and
        then the order of arrival.
        """
        signals = _SIGNAL_LOOKUP[events.event_types]
        flags = np.uint8(1) << events.event_types
        flags |= events.is_attributed * np.uint8(SERVED_FLAG)
        entries = InteractionColumns(
            item_indices=events.item_indices,
            grades=events.grades,
            signals=signals,
            flags=flags,
            timestamps=events.timestamps,
        )
        return self._merge(events.user_indices, entries, user_count, item_count)

    def add_impressions(self, user_indices: IntArray, item_indices: IntArray) -> Self:
        """Mark these pairs as served. Those without feedback count as ignored."""
        entries = _make_uniform_entries(item_indices, 0, Signal.IGNORED, SERVED_FLAG)
        return self._merge(user_indices, entries, self.user_count, self.item_count)

    def _merge(
        self, user_indices: IntArray, entries: InteractionColumns, user_count: int, item_count: int
    ) -> Self:
        pair_keys = user_indices.astype(np.int64) * item_count + entries.item_indices
        order = pair_keys.argsort(kind="stable")
        row_boundaries = np.arange(user_count + 1, dtype=np.int32)
        stored_indptr = self.indptr.take(row_boundaries, mode="clip")
        added_indptr = user_indices[order].searchsorted(row_boundaries).astype(np.int32)
        indptr = np.empty_like(row_boundaries)
        merged = InteractionColumns.allocate(len(self.item_indices) + len(order))
        _merge_rows(stored_indptr, self.entries, added_indptr, entries.take(order), indptr, merged)
        return type(self)(indptr, merged.take(slice(indptr.item(-1))), item_count)


def _make_uniform_entries(
    item_indices: IntArray, grade: float, signal: Signal, flags: int
) -> InteractionColumns:
    entry_count = len(item_indices)
    return InteractionColumns(
        item_indices=np.asarray(item_indices, np.int32),
        grades=np.full(entry_count, grade, np.float32),
        signals=np.full(entry_count, signal, np.uint8),
        flags=np.full(entry_count, flags, np.uint8),
        timestamps=np.zeros(entry_count),
    )


@jit
def _copy_rows(
    source: InteractionColumns,
    starts: IntVector,
    indptr: IntVector,
    target: Out[InteractionColumns],
) -> None:
    """Copy one range of `source` for each row. One call is faster than five NumPy gathers."""
    _copy_ranges(source.item_indices, starts, indptr, target.item_indices)
    _copy_ranges(source.grades, starts, indptr, target.grades)
    _copy_ranges(source.signals, starts, indptr, target.signals)
    _copy_ranges(source.flags, starts, indptr, target.flags)
    _copy_ranges(source.timestamps, starts, indptr, target.timestamps)


@jit_inline
def _copy_ranges(source: Any, starts: IntVector, indptr: IntVector, target: Any) -> None:
    # Unsigned indices need no check for negative values, so the loop is vectorised.
    for row in range(len(starts)):
        source_start = np.uint64(starts[row])
        target_start = np.uint64(indptr[row])
        for offset in range(np.uint64(indptr[row + 1] - indptr[row])):
            target[target_start + offset] = source[source_start + offset]


@jit
def _copy_positives(
    indptr: IntVector, entries: InteractionColumns, is_graded: bool, positives: Out[CsrMatrix]
) -> None:
    item_indices = entries.item_indices
    grades = entries.grades
    signals = entries.signals
    positive_count = 0
    positives.indptr[0] = 0
    for user in range(len(indptr) - 1):
        for entry in range(indptr[user], indptr[user + 1]):
            # Branch-free: every entry is written, and one that is not kept is overwritten.
            positives.indices[positive_count] = item_indices[entry]
            positives.data[positive_count] = max(grades[entry], HIT_GRADE) if is_graded else 1
            is_positive = (grades[entry] >= HIT_GRADE) | (signals[entry] == Signal.VIEWED)
            positive_count += is_positive & (item_indices[entry] < positives.column_count)
        positives.indptr[user + 1] = positive_count


@jit
def _merge_rows(
    stored_indptr: IntVector,
    stored: InteractionColumns,
    added_indptr: IntVector,
    added: InteractionColumns,
    indptr: Out[IntVector],
    merged: Out[InteractionColumns],
) -> None:
    """Merge each user's two runs of entries, which are both sorted by item."""
    entry_count = 0
    indptr[0] = 0
    for user in range(len(indptr) - 1):
        stored_entry = stored_indptr[user]
        stored_end = stored_indptr[user + 1]
        for added_entry in range(added_indptr[user], added_indptr[user + 1]):
            item = added.item_indices[added_entry]
            while stored_entry < stored_end and stored.item_indices[stored_entry] <= item:
                _copy_entry(stored, stored_entry, merged, entry_count)
                stored_entry += 1
                entry_count += 1
            if entry_count > indptr[user] and merged.item_indices[entry_count - 1] == item:
                _update_entry(added, added_entry, merged, entry_count - 1)
            else:
                _copy_entry(added, added_entry, merged, entry_count)
                entry_count += 1
        for remaining_entry in range(stored_entry, stored_end):
            _copy_entry(stored, remaining_entry, merged, entry_count)
            entry_count += 1
        indptr[user + 1] = entry_count


@jit_inline
def _copy_entry(
    source: InteractionColumns, source_index: int, target: InteractionColumns, target_index: int
) -> None:
    target.item_indices[target_index] = source.item_indices[source_index]
    target.grades[target_index] = source.grades[source_index]
    target.signals[target_index] = source.signals[source_index]
    target.flags[target_index] = source.flags[source_index]
    target.timestamps[target_index] = source.timestamps[source_index]


@jit_inline
def _update_entry(
    source: InteractionColumns, source_index: int, target: InteractionColumns, target_index: int
) -> None:
    """Combine two entries of the same pair."""
    flags = source.flags[source_index] | target.flags[target_index]
    source_priority = (source.signals[source_index], source.timestamps[source_index])
    target_priority = (target.signals[target_index], target.timestamps[target_index])
    if source_priority >= target_priority:
        _copy_entry(source, source_index, target, target_index)
    target.flags[target_index] = flags
