"""The JSON documents that the API and its Python client exchange."""

from datetime import datetime
from typing import Any, Literal, NotRequired, Required, TypedDict

type Timestamp = datetime | str | float
"""A `datetime` without a time zone is in UTC."""

# Not `type` statements, which pydantic would publish as separate OpenAPI schemas.
EventTypeName = Literal["click", "purchase", "rating", "dismiss", "view", "add_to_cart", "refund"]
ReasonType = Literal["history", "similar", "trending", "arm", "pinned", "new_item", "fallback"]


class Boost(TypedDict):
    filter: dict[str, Any]
    multiplier: float


class PinnedItem(TypedDict):
    item_id: str
    position: int


class RuleOptions(TypedDict, total=False):
    """The options that a request and a stored rule share."""

    filter: dict[str, Any]
    boosts: list[Boost]
    pins: list[PinnedItem]
    max_per_property: dict[str, int]
    exclude_event_types: list[EventTypeName]
    repeats: bool


class StoredRule(RuleOptions, total=False):
    name: str
    starts_at: Timestamp
    ends_at: Timestamp


class PlacementRules(TypedDict):
    version: int
    rules: list[StoredRule]
    reason: NotRequired[str]
    changed_at: NotRequired[str]


class ListOptions(RuleOptions, total=False):
    categories: list[str]
    exclude_categories: list[str]
    candidates: list[str]
    exclude: list[str]
    after: str
    max_impressions: int


class CallOptions(TypedDict, total=False):
    """The options that apply to all lists of one call."""

    context: dict[str, str | int | bool | None]
    details: bool
    explain: bool
    track: bool


class RequestOptions(ListOptions, CallOptions, total=False):
    """The options of `/recommend` and `/similar`, other than the ids and `n`."""

    placement: str


class PageList(ListOptions, total=False):
    placement: Required[str]
    n: int
    item_id: str
    item_ids: list[str]


class Reason(TypedDict):
    """`item_id` is the item of the history or the basket that the score depends on most."""

    type: ReasonType
    item_id: NotRequired[str]


class ScoredItem(TypedDict):
    """`title`, `categories` and `properties` need the option `details`, and `reason` `explain`."""

    item_id: str
    score: float
    title: NotRequired[str | None]
    categories: NotRequired[list[str]]
    properties: NotRequired[dict[str, Any]]
    reason: NotRequired[Reason]


class Recommendation(TypedDict):
    """`fallback` is true if the arm could not fill the list by itself."""

    recommendation_id: str
    user_id: str
    arm: str
    epoch: int
    fallback: bool
    items: list[ScoredItem]


class Page(TypedDict):
    """The lists are in the order of the request."""

    lists: list[Recommendation]


class FeedbackEvent(TypedDict, total=False):
    user_id: Required[str]
    item_id: Required[str]
    recommendation_id: str
    event_id: str
    timestamp: Timestamp
    type: EventTypeName
    value: float
    quantity: float
    order_id: str


class Rejection(TypedDict):
    """An invalid event, and its index in the request's array."""

    index: int
    reason: str


class Acknowledgement(TypedDict):
    """`attributed` counts the accepted events that were attributed to an impression."""

    accepted: int
    duplicates: int
    attributed: int
    rejected: list[Rejection]


class ItemEdit(TypedDict, total=False):
    item_id: Required[str]
    title: str | None
    categories: list[str]
    properties: dict[str, Any]
    hidden: bool
    expires_at: Timestamp | None
    published_at: Timestamp | None


class ItemCounts(TypedDict):
    created: int
    updated: int
    created_ids: list[str]


class ItemPatchResult(TypedDict):
    updated: int
    rejected: list[Rejection]


class Token(TypedDict):
    token: str
    expires_in: int
