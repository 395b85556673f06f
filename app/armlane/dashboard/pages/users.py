"""One user's history and lists, and their export and erasure."""

from heapq import nlargest
from typing import Annotated

from fastapi import Query
from pydantic import TypeAdapter
from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import QueryId
from armlane.api.routes.user_records import get_user
from armlane.dashboard.forms import parse_field
from armlane.dashboard.item_cards import create_item_card
from armlane.dashboard.page import PageDependency
from armlane.dashboard.page_route import create_page_router
from armlane.dashboard.previews import load_previews
from armlane.dashboard.rendering import SECURITY_HEADERS
from armlane.dashboard.session import CsrfToken, VerifiedForm
from armlane.dashboard.urls import redirect_to_page
from armlane.data.impressions import DEFAULT_PLACEMENT

LISTED_RECORD_COUNT = 20

_ID_ADAPTER = TypeAdapter[str](QueryId)

router = create_page_router()


@router.get("/users")
async def show_recent_users(page: PageDependency, services: ServiceDependency) -> Response:
    return page.render("users.html", recent_users=await services.activity.list_recent_users())


@router.get("/users/user")
async def show_user(
    page: PageDependency, services: ServiceDependency, user_id: Annotated[QueryId, Query()]
) -> Response:
    records = await services.users.get_records(user_id)
    events = [*records.events, *records.imported_events]
    latest_events = nlargest(LISTED_RECORD_COUNT, events, key=lambda event: event.occurred_at)
    plan = page.epoch.plans[DEFAULT_PLACEMENT] if page.plan.config.is_similar else page.plan
    return page.render(
        "user.html",
        user_id=user_id,
        identity=records.identity,
        is_known=bool(events or records.outcomes or records.identity.alias_ids),
        event_count=len(events),
        events=[(event, create_item_card(services, event.item_id)) for event in latest_events],
        outcome_count=len(records.outcomes),
        outcomes=records.outcomes[::-1][:LISTED_RECORD_COUNT],
        previewed_placement=plan.placement,
        previews=await load_previews(services, plan, user_id),
    )


@router.get("/users/export")
async def export_user(
    services: ServiceDependency, _csrf_token: CsrfToken, user_id: Annotated[QueryId, Query()]
) -> Response:
    reply = await get_user(user_id, services)
    headers = SECURITY_HEADERS | {"Content-Disposition": 'attachment; filename="user.json"'}
    return Response(reply.model_dump_json(indent=2), headers=headers, media_type="application/json")


@router.post("/users/erase")
async def erase_user(services: ServiceDependency, form: VerifiedForm) -> Response:
    user_id = parse_field(form, "user_id", _ID_ADAPTER)
    await services.users.erase_user(user_id)
    return redirect_to_page("/users/user", user_id=user_id)
