"""Each user's most recent events, in time order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from armlane.common.array_types import BoolArray, ByteArray, FloatArray, IntArray
from armlane.data.event_columns import EventColumns, is_positive_event
from armlane.data.row_selection import RowSelection, expand_indptr, select_entries, select_rows

MAX_SEQUENCE_LENGTH = 2000
"""Events kept for each user. Older ones remain in the interaction matrix."""


@dataclass(frozen=True)
class EventSequences:
    """One row for each user in CSR layout, oldest event first.

    Unlike the interaction matrix, it keeps repeated events on the same item. Events with equal
    timestamps are in the order of arrival.
    """

    indptr: IntArray
    item_indices: IntArray
    event_types: ByteArray
    """Values of EventType."""
    grades: FloatArray
    timestamps: FloatArray
    """Unix time as float64, or 0 if it is unknown."""

    @classmethod
    def empty(cls, user_count: int = 0) -> Self:
        return cls(
            indptr=np.zeros(user_count + 1, np.int32),
            item_indices=np.empty(0, np.int32),
            event_types=np.empty(0, np.uint8),
            grades=np.empty(0, np.float32),
            timestamps=np.empty(0, np.float64),
        )

    @property
    def user_count(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def user_indices(self) -> IntArray:
        """The user of each event."""
        return expand_indptr(self.indptr)

    @property
    def is_positive(self) -> BoolArray:
        return is_positive_event(self.event_types, self.grades)

    def select_users(self, user_indices: IntArray, max_length: int = MAX_SEQUENCE_LENGTH) -> Self:
        """Return the latest `max_length` events of each of these users. User -1 has none."""
        return self.take(select_rows(self.indptr, user_indices, max_length))

    def to_event_columns(self) -> EventColumns:
        return EventColumns(
            user_indices=self.user_indices,
            item_indices=self.item_indices,
            event_types=self.event_types,
            grades=self.grades,
            is_attributed=np.zeros(len(self.grades), bool),
            timestamps=self.timestamps,
        )

    def keep_latest_events(self, max_event_count: int) -> Self:
        """Keep the latest events of all users. Among equal times, the last users' are kept."""
        dropped_count = len(self.timestamps) - max_event_count
        if dropped_count <= 0:
            return self
        cutoff = np.partition(self.timestamps, dropped_count)[dropped_count]
        is_kept = self.timestamps >= cutoff
        excess_count = np.count_nonzero(is_kept) - max_event_count
        is_kept[np.flatnonzero(self.timestamps == cutoff)[:excess_count]] = False
        return self.filter_events(is_kept)

    def filter_events(self, mask: BoolArray) -> Self:
        return self.take(select_entries(self.indptr, mask))

    def add_events(
        self, events: EventColumns, user_count: int, max_length: int = MAX_SEQUENCE_LENGTH
    ) -> Self:
        """Return the sequences of `user_count` users, with `events` inserted by their time."""
        user_indices = np.concatenate((self.user_indices, events.user_indices))
        timestamps = np.concatenate((self.timestamps, events.timestamps))
        order = _sort_by_user_and_time(user_indices, timestamps)
        event_counts = np.bincount(user_indices, minlength=user_count)
        row_ends = event_counts.cumsum()
        is_recent = np.arange(len(order)) >= (row_ends - max_length).repeat(event_counts)
        kept = order[is_recent]
        lengths = np.minimum(event_counts, max_length)
        return type(self)(
            indptr=np.append(0, lengths.cumsum()).astype(np.int32),
            item_indices=np.concatenate((self.item_indices, events.item_indices))[kept],
            event_types=np.concatenate((self.event_types, events.event_types))[kept],
            grades=np.concatenate((self.grades, events.grades))[kept],
            timestamps=timestamps[kept],
        )

    def take(self, selection: RowSelection) -> Self:
        return type(self)(
            indptr=selection.indptr,
            item_indices=self.item_indices.take(selection.entry_indices),
            event_types=self.event_types.take(selection.entry_indices),
            grades=self.grades.take(selection.entry_indices),
            timestamps=self.timestamps.take(selection.entry_indices),
        )


def _sort_by_user_and_time(user_indices: IntArray, timestamps: FloatArray) -> IntArray:
    """Return the stable sort order.

    Complex numbers sort lexicographically. One merge sort of them takes linear time for the stored
    events, which are already in order, whereas `np.lexsort` would sort all timestamps.
    """
    keys = np.empty(len(user_indices), np.complex128)
    keys.real = user_indices
    keys.imag = timestamps
    return keys.argsort(kind="stable")
