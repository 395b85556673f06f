"""The admin endpoints for the lifecycle, epochs and statistics."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import PageSizeParameter, PlacementParameter, RequestBody, Text
from armlane.api.json_route import JsonRoute
from armlane.bandits import BanditName
from armlane.common.clock import convert_to_datetime
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.data.snapshot import Snapshot
from armlane.lifecycle.commands import Command
from armlane.lifecycle.epoch import Epoch, Trigger
from armlane.lifecycle.routing_config import Case, Fraction, Lifecycle
from armlane.stats.counts import Totals

EPOCH_NUMBER_LIMIT = 2**31
"""Epoch numbers are stored as signed 32-bit integers."""

router = APIRouter(prefix="/admin", route_class=JsonRoute)


class LifecycleChangeBody(RequestBody):
    case: Case | None = Field(None, examples=[3])
    traffic_fraction: Fraction | None = Field(None, examples=[0.2])
    bandit: BanditName | None = Field(None, examples=["thompson"])
    reason: Text | None = Field(None, examples=["Protect the sale week"])
    """Stored as the new epoch's `note`."""


class EndEpochBody(RequestBody):
    settle: bool = False
    """Also close the open attribution windows."""
    reason: Text | None = None
    """Stored as the new epoch's `note`."""


class EpochView(BaseModel):
    epoch: int
    shares: dict[str, float] = Field(examples=[{"popularity": 0.1, "mf": 0.9}])
    segments: dict[str, dict[str, float]] = Field(
        description="The segments that have their own shares."
    )
    incumbent: str
    pinned: str | None
    reason: str = Field(description="An explanation of the shares.")
    trigger: Trigger = Field(description="What ended the previous epoch.")
    note: str | None = Field(description="The reason that an administrator gave.")
    started_at: datetime
    lifecycle: Lifecycle
    failures: dict[str, str] = Field(description="By arm, why its latest fit failed.")

    @classmethod
    def from_epoch(cls, epoch: Epoch, placement: str) -> Self:
        plan = epoch.get_plan(placement)
        return cls(
            epoch=plan.epoch,
            shares=plan.allocation.shares,
            segments=plan.allocation.segment_shares,
            incumbent=plan.allocation.incumbent,
            pinned=plan.config.pinned_arm,
            reason=plan.allocation.reason,
            trigger=epoch.trigger,
            note=epoch.note,
            started_at=convert_to_datetime(epoch.started_at),
            lifecycle=plan.config.lifecycle,
            failures=plan.failures,
        )


class TrainingDataSize(BaseModel):
    users: int
    items: int
    interactions: int

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot) -> Self:
        return cls(
            users=snapshot.interactions.user_count,
            items=snapshot.interactions.item_count,
            interactions=int(snapshot.history_lengths.sum()),
        )


class StatsReply(BaseModel):
    epoch: int
    shares: dict[str, float] = Field(examples=[{"mf": 1.0}])
    arms: dict[str, Totals] = Field(examples=[{"mf": {"served": 900, "hits": 63, "fallbacks": 4}}])
    trained_on: TrainingDataSize
    hit_threshold: float = Field(description="The lowest rating that counts as a hit.")


@router.get("/lifecycle", operation_id="get_lifecycle")
async def get_lifecycle(
    services: ServiceDependency, placement: PlacementParameter = DEFAULT_PLACEMENT
) -> Lifecycle:
    """Return the case, traffic fraction and bandit that are serving."""
    plan = await services.admin.get_plan(placement)
    return plan.config.lifecycle


@router.put("/lifecycle", operation_id="put_lifecycle")
async def update_lifecycle(
    body: LifecycleChangeBody,
    services: ServiceDependency,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Lifecycle:
    """Change the case, traffic fraction or bandit. This starts an epoch without retraining."""
    changes = body.model_dump(mode="json", exclude_none=True, exclude={"reason"})
    command = Command(placement=placement, lifecycle=changes)
    epoch = await services.admin.apply_command(command, body.reason)
    return epoch.get_plan(placement).config.lifecycle


@router.get("/epochs", operation_id="list_epochs")
async def list_epochs(
    services: ServiceDependency,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
    limit: PageSizeParameter = 100,
    before: Annotated[int | None, Query(ge=1, lt=EPOCH_NUMBER_LIMIT)] = None,
) -> list[EpochView]:
    """Return each epoch's allocation and its reason, newest first."""
    await services.admin.require_placement(placement)
    epochs = await services.admin.list_epochs(placement, limit, before)
    return [EpochView.from_epoch(epoch, placement) for epoch in epochs]


@router.post("/epochs", operation_id="end_epoch")
async def end_epoch(
    body: EndEpochBody,
    services: ServiceDependency,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> EpochView:
    """End the epoch of all placements. The reply is sent once the next epoch is serving."""
    await services.admin.require_placement(placement)
    epoch = await services.admin.end_epoch(settle=body.settle, note=body.reason)
    return EpochView.from_epoch(epoch, placement)


@router.get("/stats", operation_id="stats")
async def get_stats(
    services: ServiceDependency, placement: PlacementParameter = DEFAULT_PLACEMENT
) -> StatsReply:
    """Return the current shares, and each arm's totals over all epochs."""
    totals = await services.admin.get_totals()
    state = await services.synchroniser.get_current_state()
    plan = state.epoch.get_plan(placement)
    zero_totals = dict.fromkeys(plan.allocation.shares, Totals())
    return StatsReply(
        epoch=plan.epoch,
        shares=plan.allocation.shares,
        arms=zero_totals | totals.by_placement.get(placement, {}),
        trained_on=TrainingDataSize.from_snapshot(state.snapshot),
        hit_threshold=services.settings.hit_threshold,
    )
