"""The endpoint that records feedback events."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from operator import itemgetter
from typing import Annotated, Any, NamedTuple, Self

from fastapi import APIRouter, Body
from pydantic import Field, PlainValidator, TypeAdapter, ValidationError, model_validator
from starlette.exceptions import HTTPException

from armlane.api.auth import require_token_user
from armlane.api.dependencies import ServiceDependency
from armlane.api.error_handlers import convert_validation_error
from armlane.api.fast_path import FastRoute
from armlane.api.field_types import MAX_ARRAY_LENGTH, Id, OptionalTimestamp, RequestBody
from armlane.data.events import Event, compute_grade
from armlane.data.limits import MAX_EVENT_VALUE
from armlane.schemas import Acknowledgement, EventTypeName, Rejection
from armlane.serving.container import ServiceContainer

MAX_TOKEN_EVENT_COUNT = 100
MAX_TOKEN_EVENT_AGE_SECONDS = 86400
MIN_TOKEN_RATING_LIMIT = 10
TOKEN_RATING_LIMIT_FACTOR = 2.5
"""Times `hit_threshold`. One unbounded rating would dominate an item's average and its factors."""
ERASED_REASON = "timestamp: The event precedes the erasure of its user"

EXAMPLE_BODIES = [
    {"user_id": "ada", "item_id": "trail-lantern", "event_id": "e-1"},
    [{"user_id": "ada", "item_id": "camp-stove", "type": "rating", "value": 5}],
]

router = APIRouter()


class FeedbackBody(RequestBody):
    user_id: Id
    item_id: Id
    recommendation_id: Id | None = None
    """Default: the open impression in which the user clicked the item, or else the newest."""
    event_id: Id | None = None
    """An idempotency key: an event that repeats an id, user, item and type is a duplicate."""
    timestamp: OptionalTimestamp = None
    """ISO 8601 (in UTC unless it has an offset) or Unix time. Default and maximum: now."""
    type: EventTypeName = "click"
    value: float | None = Field(None, ge=-MAX_EVENT_VALUE, le=MAX_EVENT_VALUE)
    """The rating, or any number to store with the event, such as the total of an order line."""
    quantity: float | None = Field(None, gt=0, le=MAX_EVENT_VALUE)
    """The number of units."""
    order_id: Id | None = None
    """Shared by the purchases of one order."""

    @model_validator(mode="after")
    def _validate_value(self) -> Self:
        if self.value is None and self.type == "rating":
            raise ValueError("An event of type 'rating' needs a value")
        if self.type == "refund" and (self.value is None or self.value <= 0):
            raise ValueError(f"A refund has value={self.value}; expected the amount, above 0")
        return self

    def to_event(self, hit_threshold: float, now: float) -> Event:
        return Event(
            event_id=self.event_id or _make_event_id(now),
            user_id=self.user_id,
            item_id=self.item_id,
            type=self.type,
            value=self.value,
            grade=compute_grade(self.type, self.value, hit_threshold),
            occurred_at=min(self.timestamp.timestamp(), now) if self.timestamp else now,
            recommendation_id=self.recommendation_id,
            quantity=self.quantity,
            order_id=self.order_id,
        )


class FeedbackBatch(NamedTuple):
    valid_entries: dict[int, FeedbackBody]
    """By index in the request's array."""
    rejections: list[Rejection]


def _make_event_id(now: float) -> str:
    """The id starts with the time in nanoseconds, so that inserts append to the index."""
    return f"{int(now * 1e9):x}{secrets.token_hex(8)}"


def _validate_batch(document: Any) -> FeedbackBatch:
    """A single invalid event fails the request. In an array, only the invalid ones are rejected."""
    if not isinstance(document, list):
        return FeedbackBatch(
            valid_entries={0: FeedbackBody.model_validate(document)}, rejections=[]
        )
    if len(document) > MAX_ARRAY_LENGTH:
        raise ValueError(
            f"The array has {len(document)} events; expected at most {MAX_ARRAY_LENGTH}"
        )
    batch = FeedbackBatch(valid_entries={}, rejections=[])
    for index, entry in enumerate(document):
        try:
            batch.valid_entries[index] = FeedbackBody.model_validate(entry)
        except ValidationError as error:
            reason = "; ".join(map(str, convert_validation_error(error)))
            batch.rejections.append(Rejection(index=index, reason=reason))
    return batch


FeedbackBatchBody = Annotated[
    FeedbackBatch,
    PlainValidator(_validate_batch, json_schema_input_type=FeedbackBody | list[FeedbackBody]),
    Body(examples=EXAMPLE_BODIES),
]


@router.post("/feedback", operation_id="feedback")
async def record_feedback(body: FeedbackBatchBody, services: ServiceDependency) -> Acknowledgement:
    """Record one event or an array of events. The reply is sent after they are committed."""
    hit_threshold = services.settings.hit_threshold
    now = services.clock()
    events = [entry.to_event(hit_threshold, now) for entry in body.valid_entries.values()]
    result = await services.feedback.record_events(events)
    return {
        "accepted": result.accepted_count,
        "duplicates": result.duplicate_count,
        "attributed": result.attributed_count,
        "rejected": _list_rejections(body, result.erased_indices),
    }


def _list_rejections(body: FeedbackBatch, erased_indices: Sequence[int]) -> list[Rejection]:
    """`erased_indices` count only the valid entries."""
    if not erased_indices:
        return body.rejections
    array_indices = list(body.valid_entries)
    erased = [Rejection(index=array_indices[each], reason=ERASED_REASON) for each in erased_indices]
    return sorted(body.rejections + erased, key=itemgetter("index"))


def enforce_token_scope(
    body: FeedbackBatch, token_user_id: str, services: ServiceContainer
) -> None:
    if len(body.valid_entries) > MAX_TOKEN_EVENT_COUNT:
        raise HTTPException(
            HTTPStatus.FORBIDDEN,
            f"The array has {len(body.valid_entries)} events; "
            f"expected at most {MAX_TOKEN_EVENT_COUNT} with a token",
        )
    earliest_time = services.clock() - MAX_TOKEN_EVENT_AGE_SECONDS
    for entry in body.valid_entries.values():
        require_token_user(entry.user_id, token_user_id)
        if reason := _find_token_violation(entry, services):
            raise HTTPException(HTTPStatus.FORBIDDEN, reason)
        # Without a namespace, a browser could take an order number that the shop has yet to send.
        if entry.event_id:
            entry.event_id = f"browser:{token_user_id}:{entry.event_id}"
        if entry.order_id:
            entry.order_id = f"browser:{token_user_id}:{entry.order_id}"
        # It is corrected instead of refused, because a device's clock can be wrong.
        if entry.timestamp and entry.timestamp.timestamp() < earliest_time:
            entry.timestamp = datetime.fromtimestamp(earliest_time, UTC)


def _find_token_violation(entry: FeedbackBody, services: ServiceContainer) -> str | None:
    """Return why a browser token cannot send `entry`, or None if it can."""
    # An invented item would be recommended to other users.
    if entry.item_id not in services.synchroniser.cached_state.catalogue.items:
        return f"item_id={entry.item_id!r} is unknown; a token can name only known items"
    if entry.type == "refund":
        return "type='refund' requires a key, not a browser token"
    if entry.type == "rating" and entry.value is not None:
        scaled_threshold = TOKEN_RATING_LIMIT_FACTOR * abs(services.settings.hit_threshold)
        limit = max(MIN_TOKEN_RATING_LIMIT, scaled_threshold)
        if abs(entry.value) > limit:
            return f"The rating is {entry.value:g}; expected -{limit:g} to {limit:g} with a token"
    return None


FEEDBACK_ROUTE = FastRoute(
    path="/feedback",
    parse_body=TypeAdapter(FeedbackBatchBody).validator.validate_json,
    enforce_token_scope=enforce_token_scope,
    endpoint=record_feedback,
)
