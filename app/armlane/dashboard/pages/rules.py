"""Editing a placement's stored rules, with a preview of the draft."""

from pydantic import TypeAdapter
from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import PlacementParameter, QueryId
from armlane.api.routes.rules import (
    RulesBody,
    StoredRule,
    get_rules,
    list_rule_changes,
    replace_rules,
)
from armlane.dashboard.forms import parse_field, parse_json_field
from armlane.dashboard.page import PageDependency
from armlane.dashboard.page_route import create_page_router
from armlane.dashboard.previews import load_previews
from armlane.dashboard.session import VerifiedForm
from armlane.dashboard.urls import redirect_to_page
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.errors import InputError

LISTED_VERSION_COUNT = 10
NEW_USER_ID = "new-user"

_RULES_ADAPTER = TypeAdapter(list[StoredRule])
_ID_ADAPTER = TypeAdapter[str](QueryId)

router = create_page_router()


@router.get("/rules")
async def show_rules(page: PageDependency, services: ServiceDependency) -> Response:
    changes = await list_rule_changes(services, page.placement, LISTED_VERSION_COUNT)
    item_ids = services.synchroniser.cached_state.catalogue.items.ids
    return page.render(
        "rules.html",
        changes=changes,
        default_subject_id=next(iter(item_ids), "") if page.plan.config.is_similar else NEW_USER_ID,
    )


@router.post("/rules/preview")
async def preview_rules(
    page: PageDependency, services: ServiceDependency, form: VerifiedForm
) -> Response:
    documents = [rule.to_document() for rule in _parse_rules(form).rules]
    draft_rules = await services.rules.create_draft(page.placement, documents)
    subject_id = parse_field(form, "subject", _ID_ADAPTER)
    previews = await load_previews(services, page.plan, subject_id, draft_rules)
    return page.render("previews.html", previews=previews)


@router.post("/rules")
async def save_rules(
    services: ServiceDependency,
    form: VerifiedForm,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Response:
    body = _parse_rules(form)
    current = await get_rules(services, placement)
    if form.get("initial_rules") != str(current.version):
        raise InputError(
            f"Someone saved version {current.version} while you were editing. "
            "Copy your draft, reload the page, and apply your change to that version",
            "rules",
        )
    await replace_rules(body, services, placement)
    return redirect_to_page("/rules", placement)


def _parse_rules(form: dict[str, str]) -> RulesBody:
    rules = parse_json_field(form.get("rules", "[]"), "rules", _RULES_ADAPTER)
    return RulesBody(rules=rules, reason=form.get("reason"))
