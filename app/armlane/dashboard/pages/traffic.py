"""The forms that change how a placement's traffic is divided."""

import asyncio

from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import PlacementParameter
from armlane.dashboard.forms import require_current_number, select_changed_fields
from armlane.dashboard.page_route import create_page_router
from armlane.dashboard.session import VerifiedForm
from armlane.dashboard.urls import redirect_to_page
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.lifecycle.commands import Command
from armlane.lifecycle.routing_config import Lifecycle

router = create_page_router()
_epoch_lock = asyncio.Lock()
"""Makes a repeated submission wait for the first, and so find that its epoch has ended."""


@router.post("/lifecycle")
async def update_lifecycle(
    services: ServiceDependency,
    form: VerifiedForm,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Response:
    lifecycle = Lifecycle.model_validate(select_changed_fields(form))
    if changes := lifecycle.model_dump(mode="json", exclude_unset=True):
        await services.admin.apply_command(Command(placement=placement, lifecycle=changes))
    return redirect_to_page("/arms", placement)


@router.post("/pin")
async def update_pin(
    services: ServiceDependency,
    form: VerifiedForm,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Response:
    """Pin the form's `arm`, or release the pin if there is none."""
    await services.admin.apply_command(Command(placement=placement, pin=form.get("arm", False)))
    return redirect_to_page("/arms", placement)


@router.post("/epoch")
async def end_epoch(
    services: ServiceDependency,
    form: VerifiedForm,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Response:
    async with _epoch_lock:
        plan = await services.admin.get_plan(placement)
        require_current_number(form, "epoch", plan.epoch)
        await services.admin.end_epoch()
    return redirect_to_page("/arms", placement)
