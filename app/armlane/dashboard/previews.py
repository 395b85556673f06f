"""The list that each arm would serve, with the reason for each item."""

from typing import NamedTuple

from armlane.dashboard.item_cards import ItemCard, create_item_card
from armlane.lifecycle.plan import Plan
from armlane.schemas import Reason, ReasonType
from armlane.serving.container import ServiceContainer
from armlane.serving.requests import RecommendationRequest
from armlane.serving.serving_state import ArmPreview
from armlane.serving.stored_rules import StoredRules

PREVIEW_LIST_LENGTH = 8

_TEXT_BY_REASON_TYPE: dict[ReasonType, str] = {
    "history": "From their history",
    "similar": "Similar",
    "trending": "Popular with all users",
    "arm": "Ranked by the arm",
    "pinned": "Pinned by a rule",
    "new_item": "New item",
    "fallback": "From the fallback",
}


class PreviewEntry(NamedTuple):
    item: ItemCard
    reason: str


class PreviewView(NamedTuple):
    arm: str
    is_assigned: bool
    is_fallback: bool
    entries: list[PreviewEntry]


async def load_previews(
    services: ServiceContainer, plan: Plan, subject_id: str, draft_rules: StoredRules | None = None
) -> list[PreviewView]:
    """Return each arm's list. `subject_id` is an item if `plan` serves /similar, or else a user."""
    is_similar = plan.config.is_similar
    request = RecommendationRequest(
        user_id="" if is_similar else subject_id,
        list_length=PREVIEW_LIST_LENGTH,
        placement=plan.placement,
        anchor_item_id=subject_id if is_similar else None,
        is_explained=True,
    )
    return [
        PreviewView(
            arm=preview.result.impression.arm,
            is_assigned=preview.is_assigned and not is_similar,
            is_fallback=preview.result.impression.is_fallback,
            entries=_list_entries(services, preview),
        )
        for preview in await services.recommendations.preview_arms(request, draft_rules)
    ]


def _list_entries(services: ServiceContainer, preview: ArmPreview) -> list[PreviewEntry]:
    result = preview.result
    return [
        PreviewEntry(
            item=create_item_card(services, item_id), reason=_describe_reason(services, reason)
        )
        for item_id, reason in zip(result.impression.item_ids, result.reasons, strict=True)
    ]


def _describe_reason(services: ServiceContainer, reason: Reason) -> str:
    if "item_id" not in reason:
        return _TEXT_BY_REASON_TYPE[reason["type"]]
    item = create_item_card(services, reason["item_id"])
    return f"Because of {item.title or item.item_id}"
