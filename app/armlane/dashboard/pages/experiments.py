"""Planning, starting and reading experiments."""

import asyncio

from pydantic import TypeAdapter
from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import PlacementParameter, QueryId
from armlane.dashboard.experiment_view import load_experiment_view
from armlane.dashboard.forms import parse_field, require_current_number
from armlane.dashboard.page import PageDependency
from armlane.dashboard.page_route import create_page_router
from armlane.dashboard.previews import load_previews
from armlane.dashboard.session import VerifiedForm
from armlane.dashboard.urls import redirect_to_page
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.lifecycle.commands import Command
from armlane.lifecycle.placement_config import ExperimentSpec
from armlane.reporting.planning import PlanningQuery

_NUMBER_ADAPTER = TypeAdapter(float)
_ID_ADAPTER = TypeAdapter[str](QueryId)

router = create_page_router()
_start_lock = asyncio.Lock()
"""Makes a repeated submission wait for the first, and so find that its experiment has ended."""


@router.get("/experiments")
async def show_experiment(
    page: PageDependency,
    services: ServiceDependency,
    experiment: int | None = None,
    control: str = "",
) -> Response:
    return page.render(
        "experiments.html",
        view=await load_experiment_view(services, page.placement, experiment, control or None),
        experiments=await services.admin.list_experiments(page.placement),
    )


@router.get("/experiments/new")
async def show_experiment_form(page: PageDependency) -> Response:
    return page.render("new_experiment.html", config=page.plan.config)


@router.post("/experiments/plan")
async def estimate_duration(
    page: PageDependency, services: ServiceDependency, form: VerifiedForm
) -> Response:
    """The form's `lift` and `base_rate` are percentages."""
    fractions = {
        name: parse_field(form, name, _NUMBER_ADAPTER) / 100
        for name in ("lift", "base_rate")
        if name in form
    }
    query = PlanningQuery.model_validate({**form, **fractions, "placement": page.placement})
    return page.render("estimate.html", estimate=await services.admin.estimate_duration(query))


@router.post("/experiment")
async def start_experiment(
    services: ServiceDependency,
    form: VerifiedForm,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Response:
    """With a `challenger`, only it and the control take part."""
    fields = {name: form[name] for name in ExperimentSpec.model_fields if name in form}
    arms = [form.get("control"), form["challenger"]] if "challenger" in form else None
    spec = ExperimentSpec.model_validate({**fields, "arms": arms})
    async with _start_lock:
        config = (await services.admin.get_plan(placement)).config
        require_current_number(form, "experiment", config.experiment.number)
        pin = False if "releases_pin" in form else None
        await services.admin.apply_command(Command(placement=placement, experiment=spec, pin=pin))
    return redirect_to_page("/experiments", placement)


@router.post("/preview")
async def preview_arms(
    page: PageDependency, services: ServiceDependency, form: VerifiedForm
) -> Response:
    subject_id = parse_field(form, "subject", _ID_ADAPTER)
    previews = await load_previews(services, page.plan, subject_id)
    return page.render("previews.html", previews=previews)
