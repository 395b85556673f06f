"""The endpoint that returns everything stored about a user, for an access request."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import QueryId
from armlane.api.json_route import JsonRoute
from armlane.data.events import Event
from armlane.serving.user_service import UserRecords
from armlane.storage.sql.impression_repository import ImpressionOutcome

router = APIRouter(route_class=JsonRoute)


class StoredEvent(BaseModel):
    event_id: str
    item_id: str
    type: str
    value: float | None
    quantity: float | None
    order_id: str | None
    timestamp: datetime | None = Field(description="Null for a row of a file without times.")
    recommendation_id: str | None
    attributed_to: str | None

    @classmethod
    def from_event(cls, event: Event) -> Self:
        timestamp = _convert_time(event.occurred_at)
        return cls(**event._asdict(), timestamp=timestamp, attributed_to=event.impression_id)


class StoredRecommendation(BaseModel):
    recommendation_id: str
    timestamp: datetime
    placement: str
    context: str
    similar_to: str | None
    epoch: int
    arm: str
    fallback: bool
    hit: bool
    items: list[str]

    @classmethod
    def from_outcome(cls, outcome: ImpressionOutcome) -> Self:
        impression = outcome.impression
        return cls(
            recommendation_id=impression.id,
            timestamp=datetime.fromtimestamp(impression.served_at, UTC),
            placement=impression.placement,
            context=impression.context,
            similar_to=impression.anchor_item_id,
            epoch=impression.epoch,
            arm=impression.arm,
            fallback=impression.is_fallback,
            hit=outcome.is_hit,
            items=list(impression.item_ids),
        )


class StoredExposure(BaseModel):
    """The user's arm in one experiment or holdout, from their first impression in `epoch`."""

    placement: str
    segment: str
    epoch: int
    arm: str
    totals: dict[str, float] = Field(description="By reward metric.")


class UserReply(BaseModel):
    user_id: str
    merged_ids: list[str] = Field(description="The ids that were merged into this user.")
    merged_into: str | None = Field(description="The user that this id was merged into.")
    erased_at: datetime | None
    feedback: list[StoredEvent]
    imported: list[StoredEvent]
    recommendations: list[StoredRecommendation]
    exposures: list[StoredExposure]

    @classmethod
    def from_records(cls, user_id: str, records: UserRecords) -> Self:
        exposures = [
            StoredExposure(
                placement=key.placement,
                segment=key.segment,
                epoch=exposure.epoch,
                arm=exposure.arm,
                totals=dict(exposure.metric_totals),
            )
            for key, exposure in records.exposures.items()
        ]
        return cls(
            user_id=user_id,
            merged_ids=records.identity.alias_ids,
            merged_into=records.identity.merged_into,
            erased_at=_convert_time(records.identity.erased_at),
            feedback=list(map(StoredEvent.from_event, records.events)),
            imported=list(map(StoredEvent.from_event, records.imported_events)),
            recommendations=list(map(StoredRecommendation.from_outcome, records.outcomes)),
            exposures=exposures,
        )


def _convert_time(timestamp: float | None) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


@router.get("/admin/users", operation_id="get_user")
async def get_user(user_id: Annotated[QueryId, Query()], services: ServiceDependency) -> UserReply:
    """Return everything that is stored about a user."""
    records = await services.users.get_records(user_id)
    # A long history would block the event loop.
    return await asyncio.to_thread(UserReply.from_records, user_id, records)
