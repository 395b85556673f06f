"""Adding, configuring, pausing, resuming and retiring arms."""

from typing import NamedTuple

from pydantic import JsonValue, TypeAdapter
from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import JsonObject, PlacementParameter, Text
from armlane.api.routes.experiments import list_arms
from armlane.arms.registry import load_algorithms
from armlane.bandits import Bandits
from armlane.dashboard.forms import parse_field, parse_json_field
from armlane.dashboard.page import Page, PageDependency
from armlane.dashboard.page_route import create_page_router
from armlane.dashboard.session import VerifiedForm
from armlane.dashboard.urls import redirect_to_page
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.errors import InputError
from armlane.lifecycle.commands import Command
from armlane.lifecycle.placement_config import ArmEdit
from armlane.serving.container import ServiceContainer

_NAME_ADAPTER = TypeAdapter[str](Text)
_SETTINGS_ADAPTER = TypeAdapter[dict[str, JsonValue]](JsonObject)

router = create_page_router()


class ArmRow(NamedTuple):
    name: str
    state: str
    settings: dict[str, JsonValue]
    share: float | None
    has_model: bool
    fit_seconds: float | None
    failure: str | None


@router.get("/arms")
async def show_arms(page: PageDependency, services: ServiceDependency) -> Response:
    edits = await list_arms(services, page.placement)
    return page.render(
        "arms.html",
        plan=page.plan,
        arms=[_create_row(page, name, edit) for name, edit in edits.items()],
        algorithms=list(load_algorithms()),
        bandits=list(Bandits.model_fields),
    )


@router.post("/arms/add")
async def add_arm(
    services: ServiceDependency,
    form: VerifiedForm,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Response:
    """An arm without a name takes its algorithm's."""
    algorithm = parse_field(form, "algorithm", _NAME_ADAPTER)
    name = parse_field({"name": algorithm} | form, "name", _NAME_ADAPTER)
    if name in await list_arms(services, placement):
        raise InputError(f"There is already an arm {name!r}; expected a new name", "name")
    edit = ArmEdit(state="active", settings=_parse_settings(form) | {"algorithm": algorithm})
    return await _apply_edit(services, placement, name, edit)


@router.post("/arms/settings")
async def configure_arm(
    services: ServiceDependency,
    form: VerifiedForm,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Response:
    """The arm keeps its state, which another operator may have changed meanwhile."""
    name = parse_field(form, "arm", _NAME_ADAPTER)
    arms = await list_arms(services, placement)
    state = arms[name].state if name in arms else "active"
    edit = ArmEdit(state=state, settings=_parse_settings(form))
    return await _apply_edit(services, placement, name, edit)


@router.post("/arms/state")
async def set_arm_state(
    services: ServiceDependency,
    form: VerifiedForm,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Response:
    edit = ArmEdit.model_validate({"state": form.get("state")})
    return await _apply_edit(services, placement, parse_field(form, "arm", _NAME_ADAPTER), edit)


def _parse_settings(form: dict[str, str]) -> dict[str, JsonValue]:
    return parse_json_field(form.get("settings", "{}"), "settings", _SETTINGS_ADAPTER)


async def _apply_edit(
    services: ServiceContainer, placement: str, name: str, edit: ArmEdit
) -> Response:
    try:
        await services.admin.apply_command(Command(placement=placement, arms={name: edit}))
    except InputError as error:
        # The error names the setting as the settings file does.
        field = error.field and error.field.replace(f"arm.{name}", "settings", 1)
        raise InputError(error.cause, field, error.code) from None
    return redirect_to_page("/arms", placement)


def _create_row(page: Page, name: str, edit: ArmEdit) -> ArmRow:
    plan = page.plan
    status = page.health.worker_status
    settings = edit.settings or {}
    if edit.settings is None and (spec := plan.config.configured_arm_specs.get(name)):
        settings = spec.settings | {"algorithm": spec.algorithm}
    return ArmRow(
        name=name,
        state=edit.state,
        settings={"algorithm": name, **settings},
        share=plan.allocation.shares.get(name),
        has_model=name in plan.models,
        fit_seconds=status.fit_seconds.get(plan.models.get(name, "")) if status else None,
        failure=plan.failures.get(name),
    )
