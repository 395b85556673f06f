"""Events as parallel arrays: the input of the interaction matrix and of the event sequences."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from armlane.common.array_types import BoolArray, ByteArray, FloatArray, IntArray
from armlane.data.events import EVENT_TYPE_BY_NAME, HIT_GRADE, EventType, Interaction
from armlane.data.id_index import IdIndex


class EventColumns(NamedTuple):
    """One entry for each event, in the order of arrival."""

    user_indices: IntArray
    item_indices: IntArray
    event_types: ByteArray
    """Values of EventType."""
    grades: FloatArray
    is_attributed: BoolArray
    timestamps: FloatArray
    """Unix time as float64, or 0 if it is unknown."""

    @classmethod
    def empty(cls) -> Self:
        return cls.from_interactions([], IdIndex(), IdIndex())

    @classmethod
    def from_interactions(
        cls, interactions: Sequence[Interaction], users: IdIndex, items: IdIndex
    ) -> Self:
        """Encode `interactions`, adding their unknown ids to `users` and `items`."""
        columns = zip(*interactions, strict=True) if interactions else [()] * 6
        user_ids, item_ids, type_names, grades, is_attributed, timestamps = columns
        return cls(
            user_indices=users.encode(user_ids),
            item_indices=items.encode(item_ids),
            event_types=np.fromiter(map(EVENT_TYPE_BY_NAME.__getitem__, type_names), np.uint8),
            grades=np.array(grades, np.float32),
            is_attributed=np.array(is_attributed, bool),
            timestamps=np.array(timestamps, np.float64),
        )

    @classmethod
    def concatenate(cls, chunks: Sequence[Self]) -> Self:
        columns = zip(*chain([cls.empty()], chunks), strict=True)
        return cls._make(np.concatenate(column) for column in columns)

    @property
    def is_positive(self) -> BoolArray:
        return is_positive_event(self.event_types, self.grades)

    def take(self, selection: IntArray | BoolArray) -> Self:
        return type(self)._make(column[selection] for column in self)


def is_positive_event(event_types: ByteArray, grades: FloatArray) -> BoolArray:
    """Return whether each event shows interest: a hit or a view."""
    is_positive: BoolArray = (grades >= HIT_GRADE) | (event_types == EventType.VIEW.value)
    return is_positive
