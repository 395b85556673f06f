"""The rule fields that a request for a list and a stored rule share."""

from typing import Annotated, Any

from pydantic import Field

from armlane.api.field_types import Id, RequestBody, Text
from armlane.data.events import EventType
from armlane.data.limits import MAX_LIST_LENGTH
from armlane.schemas import EventTypeName

MAX_BOOST_COUNT = 10
MAX_MULTIPLIER = 1e6
MAX_PIN_COUNT = 100
MAX_CAP_COUNT = 5

# `FilterParser` validates the content.
Filter = Annotated[dict[str, Any], Field(examples=[{"price": {"lte": 50}, "in_stock": True}])]
CapLimit = Annotated[int, Field(ge=1, le=MAX_LIST_LENGTH)]


class BoostBody(RequestBody):
    filter: Filter
    multiplier: float = Field(gt=0, le=MAX_MULTIPLIER)
    """Divides the rank of each matching item. A value below 1 demotes."""


class PinnedItemBody(RequestBody):
    item_id: Id
    position: int = Field(ge=1, le=MAX_LIST_LENGTH)
    """Counted from 1."""


class RuleOptions(RequestBody):
    filter: Filter | None = None
    """Only items whose properties and categories satisfy all of these conditions."""
    boosts: list[BoostBody] | None = Field(None, max_length=MAX_BOOST_COUNT)
    pins: list[PinnedItemBody] | None = Field(None, max_length=MAX_PIN_COUNT)
    """Items at fixed positions. An item that is not eligible is skipped."""
    max_per_property: dict[Text, CapLimit] | None = Field(None, max_length=MAX_CAP_COUNT)
    """By property, the most items of the list that can share one value."""
    exclude_event_types: list[EventTypeName] | None = Field(None, max_length=len(EventType))
    """Which of the user's own events rule an item out. A dismissal always does."""
