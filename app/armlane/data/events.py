"""Feedback events, and the entries of the change log that carries them between processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from armlane.data.catalogue import ItemRecord
from armlane.data.merchandising import RuleChange

HIT_GRADE = 1.0
"""Grades put all feedback on one scale. This is the grade of a click or a threshold rating."""


class EventType(IntEnum):
    """The array encoding of an event's `type`."""

    CLICK = 0
    PURCHASE = 1
    RATING = 2
    DISMISS = 3
    VIEW = 4
    ADD_TO_CART = 5
    REFUND = 6


EVENT_TYPE_BY_NAME = {event_type.name.lower(): event_type for event_type in EventType}


def compute_grade(event_type: str, value: float | None, hit_threshold: float) -> float:
    """Return the event's grade. HIT_GRADE or more is a hit."""
    if event_type == "rating" and value is not None:
        return value - hit_threshold + HIT_GRADE
    return 0.0 if event_type in ("dismiss", "view", "refund") else HIT_GRADE


class Interaction(NamedTuple):
    """The fields of an event that training uses."""

    user_id: str
    item_id: str
    type: str
    grade: float
    is_attributed: bool = False
    """Whether the event was attributed to an impression."""
    occurred_at: float = 0
    """Unix time, or 0 if it is unknown."""


class Event(NamedTuple):
    """One feedback event, as stored."""

    event_id: str
    user_id: str
    item_id: str
    type: str
    value: float | None
    grade: float
    occurred_at: float
    recommendation_id: str | None
    """As the caller sent it."""
    impression_id: str | None = None
    """The impression that the event was attributed to."""
    quantity: float | None = None
    order_id: str | None = None

    def to_interaction(self) -> Interaction:
        return Interaction(
            user_id=self.user_id,
            item_id=self.item_id,
            type=self.type,
            grade=self.grade,
            is_attributed=self.impression_id is not None,
            occurred_at=self.occurred_at,
        )


class AttributionCounts(NamedTuple):
    """How many of a range of events were attributed to an impression."""

    event_count: int
    attributed_count: int
    with_recommendation_id_count: int
    unmatched_count: int
    """Events with a recommendation id that matched no open impression."""


class AssignmentId(NamedTuple):
    """The id that is hashed instead of `user_id` to assign the user's arms."""

    user_id: str
    assignment_id: str


@dataclass(frozen=True)
class ChangeBatch:
    """A range of the change log, which numbers events, item edits and erasures in commit order."""

    after_sequence: int
    """Exclusive."""
    through_sequence: int
    """Inclusive."""
    interactions: Sequence[Interaction] = ()
    items: Sequence[ItemRecord] = ()
    erased_user_hashes: Sequence[int] = ()
    """Users whose earlier history is erased. Their entries in `interactions` came afterwards."""
    assignment_ids: Sequence[AssignmentId] = ()
    """Those that merges set. They too came after the erasures."""
    rule_changes: Sequence[RuleChange] = ()
