"""The admin endpoints for arms, pins, experiments and the report."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import JsonObject, PlacementParameter, RequestBody, Text
from armlane.api.json_route import JsonRoute
from armlane.api.routes.admin import EpochView
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.lifecycle.commands import Command
from armlane.lifecycle.placement_config import ArmEdit, Experiment, ExperimentSpec
from armlane.lifecycle.plan import Plan
from armlane.reporting.planning import DurationEstimate, PlanningQuery
from armlane.reporting.schemas import Report

router = APIRouter(prefix="/admin", route_class=JsonRoute)


class ArmChangeBody(RequestBody):
    name: Text = Field(examples=["wide"])
    settings: JsonObject | None = Field(None, examples=[{"algorithm": "mf", "factors": 64}])
    """As under `[arm.NAME]` in the settings file. If omitted, the arm keeps its settings."""
    paused: bool = False
    reason: Text | None = None
    """Stored as the new epoch's `note`."""


class PinBody(RequestBody):
    arm: Text = Field(examples=["popularity"])
    reason: Text | None = None
    """Stored as the new epoch's `note`."""


@router.get("/arms", operation_id="list_arms")
async def list_arms(
    services: ServiceDependency, placement: PlacementParameter = DEFAULT_PLACEMENT
) -> dict[str, ArmEdit]:
    """Return the state and settings of each arm."""
    return _describe_arms(await services.admin.get_plan(placement))


@router.put("/arms", operation_id="put_arm")
async def put_arm(
    body: ArmChangeBody,
    services: ServiceDependency,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> dict[str, ArmEdit]:
    """Add, change, pause or resume an arm. The reply is sent once the change is serving."""
    edit = ArmEdit(state="paused" if body.paused else "active", settings=body.settings)
    command = Command(placement=placement, arms={body.name: edit})
    epoch = await services.admin.apply_command(command, body.reason)
    return _describe_arms(epoch.get_plan(placement))


@router.delete("/arms", operation_id="retire_arm")
async def retire_arm(
    name: Annotated[Text, Query()],
    services: ServiceDependency,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> dict[str, ArmEdit]:
    """Stop serving and training an arm. Its counts stay in the report."""
    command = Command(placement=placement, arms={name: ArmEdit(state="retired")})
    epoch = await services.admin.apply_command(command)
    return _describe_arms(epoch.get_plan(placement))


@router.put("/pin", operation_id="pin")
async def pin_arm(
    body: PinBody, services: ServiceDependency, placement: PlacementParameter = DEFAULT_PLACEMENT
) -> EpochView:
    """Send all traffic to one arm until the pin is released."""
    command = Command(placement=placement, pin=body.arm)
    epoch = await services.admin.apply_command(command, body.reason)
    return EpochView.from_epoch(epoch, placement)


@router.delete("/pin", operation_id="release")
async def release_pin(
    services: ServiceDependency, placement: PlacementParameter = DEFAULT_PLACEMENT
) -> EpochView:
    """Allocate traffic by the lifecycle's case again."""
    epoch = await services.admin.apply_command(Command(placement=placement, pin=False))
    return EpochView.from_epoch(epoch, placement)


@router.get("/experiments", operation_id="list_experiments")
async def list_experiments(
    services: ServiceDependency, placement: PlacementParameter = DEFAULT_PLACEMENT
) -> list[Experiment]:
    """Return the experiments, newest first."""
    return await services.admin.list_experiments(placement)


@router.post("/experiments", operation_id="start_experiment")
async def start_experiment(
    body: ExperimentSpec,
    services: ServiceDependency,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Experiment:
    """Start a new comparison of the arms. The previous experiment keeps its report.

    With `arms`, it is an even A/B test of those arms, which are activated if necessary.
    """
    epoch = await services.admin.apply_command(Command(placement=placement, experiment=body))
    return epoch.get_plan(placement).config.experiment


@router.get("/experiments/plan", operation_id="plan_experiment")
async def plan_experiment(
    query: Annotated[PlanningQuery, Query()], services: ServiceDependency
) -> DurationEstimate:
    """Estimate the days that an even split needs to detect `lift`. Nothing is started."""
    return await services.admin.estimate_duration(query)


@router.get("/report", operation_id="report")
async def get_report(
    services: ServiceDependency,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
    experiment: Annotated[int | None, Query(description="Default: the running one.")] = None,
    control: Annotated[str | None, Query(description="Default: the experiment's control.")] = None,
) -> Report:
    """Return the verdict and its evidence, which are valid however often they are read."""
    return await services.admin.build_report(placement, experiment, control)


def _describe_arms(plan: Plan) -> dict[str, ArmEdit]:
    """Return the active arms with their effective settings, then the paused and retired ones."""
    arms = {
        name: ArmEdit(state="active", settings={"algorithm": spec.algorithm, **spec.settings})
        for name, spec in plan.config.arm_specs.items()
        if name in plan.allocation.shares
    }
    for name, override in plan.config.arm_overrides.items():
        arms.setdefault(name, override)
    return arms
