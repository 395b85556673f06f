"""Searching the catalogue, reading one item, and hiding it."""

from typing import Annotated

from fastapi import Query
from pydantic import TypeAdapter
from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import QueryId, Text
from armlane.dashboard.forms import parse_field
from armlane.dashboard.item_cards import create_item_card
from armlane.dashboard.page import PageDependency
from armlane.dashboard.page_route import create_page_router
from armlane.dashboard.previews import load_previews
from armlane.dashboard.session import VerifiedForm
from armlane.dashboard.urls import redirect_to_page
from armlane.storage.sql.item_rows import StoredItem

PAGE_SIZE = 25

_ID_ADAPTER = TypeAdapter[str](QueryId)

router = create_page_router()


@router.get("/catalogue")
async def show_catalogue(
    page: PageDependency,
    services: ServiceDependency,
    search: Annotated[Text, Query()] = "",
    after: Annotated[Text, Query()] = "",
) -> Response:
    items = await services.items.list_items(after, PAGE_SIZE + 1, search.strip())
    now = services.clock()
    rows = [
        (item, create_item_card(services, item.item_id), describe_availability(item, now))
        for item in items[:PAGE_SIZE]
    ]
    return page.render(
        "catalogue.html",
        search=search,
        rows=rows,
        next_cursor=items[PAGE_SIZE - 1].item_id if len(items) > PAGE_SIZE else None,
        is_search_an_id=search in services.synchroniser.cached_state.catalogue.items,
    )


@router.get("/catalogue/item")
async def show_item(
    page: PageDependency, services: ServiceDependency, item_id: Annotated[QueryId, Query()]
) -> Response:
    item = next(iter(await services.items.find_items([item_id])), None)
    is_known = item_id in services.synchroniser.cached_state.catalogue.items
    similar_plans = [plan for plan in page.epoch.plans.values() if plan.config.is_similar]
    return page.render(
        "item.html",
        card=create_item_card(services, item_id),
        item=item,
        is_known=is_known,
        availability=item and describe_availability(item, services.clock()),
        activity=await services.activity.get_item_activity(item_id),
        previews_by_placement={
            plan.placement: await load_previews(services, plan, item_id)
            for plan in similar_plans
            if is_known
        },
    )


@router.post("/catalogue/visibility")
async def set_visibility(services: ServiceDependency, form: VerifiedForm) -> Response:
    item_id = parse_field(form, "item_id", _ID_ADAPTER)
    await services.items.upsert_items([{"item_id": item_id, "hidden": "hidden" in form}])
    return redirect_to_page("/catalogue/item", item_id=item_id)


def describe_availability(item: StoredItem, now: float) -> str:
    record = item.to_record()
    if item.hidden:
        return "hidden"
    if record.expires_at <= now:
        return "expired"
    return "scheduled" if record.published_at > now else "available"
