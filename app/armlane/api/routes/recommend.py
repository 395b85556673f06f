"""The endpoints that return lists of items."""

from collections.abc import Collection, Iterable, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException

from armlane.api.auth import require_token_user
from armlane.api.dependencies import ServiceDependency
from armlane.api.fast_path import FastRoute
from armlane.api.list_bodies import (
    CallOptions,
    ListOptions,
    PageBody,
    PageListBody,
    RecommendBody,
    SimilarBody,
)
from armlane.data.context import encode_context
from armlane.data.impressions import make_anonymous_user_id, make_impression_id
from armlane.data.properties import CATEGORIES
from armlane.errors import ErrorCode, InputError
from armlane.schemas import Page, Recommendation, ScoredItem
from armlane.serving.container import ServiceContainer
from armlane.serving.requests import RecommendationRequest, RecommendationResult
from armlane.serving.rule_validation import prefix_error_field

EXAMPLE_REPLY = Recommendation(
    recommendation_id="01a2f0e5c3a19f3b6c1d8e27a4500000",
    user_id="ada",
    arm="mf",
    epoch=12,
    fallback=False,
    items=[ScoredItem(item_id="trail-lantern", score=0.83)],
)
EXAMPLE_RESPONSES: dict[int | str, Any] = {
    200: {"content": {"application/json": {"example": EXAMPLE_REPLY}}}
}

router = APIRouter()


@router.post("/recommend", operation_id="recommend", responses=EXAMPLE_RESPONSES)
async def recommend_items(body: RecommendBody, services: ServiceDependency) -> Recommendation:
    """Return the best items that the user has not consumed or dismissed, ranked by their arm."""
    result = await services.recommendations.recommend(_build_request(body, body, body.user_id))
    return _build_reply(result, body, services)


@router.post("/similar", operation_id="similar", responses=EXAMPLE_RESPONSES)
async def find_similar_items(body: SimilarBody, services: ServiceDependency) -> Recommendation:
    """Return the items most related to one item or to a basket."""
    anchor_ids = body.get_anchor_ids()
    if not anchor_ids:
        raise InputError(
            "Field required, unless item_ids is given", "item_id", ErrorCode.MISSING_FIELD
        )
    user_id = body.user_id
    impression_id = None
    if user_id is None:
        impression_id = make_impression_id(services.clock())
        user_id = make_anonymous_user_id(body.after or impression_id)
    request = _build_request(body, body, user_id, anchor_ids, impression_id)
    return _build_reply(await services.recommendations.recommend(request), body, services)


@router.post("/page", operation_id="page")
async def recommend_page(body: PageBody, services: ServiceDependency) -> Page:
    """Return the lists of several placements, with no item twice."""
    requests = []
    for index, entry in enumerate(body.lists):
        with prefix_error_field(f"lists.{index}"):
            requests.append(_build_request(entry, body, body.user_id, entry.get_anchor_ids()))
    results = await services.recommendations.recommend_page(requests)
    return {"lists": [_build_reply(result, body, services) for result in results]}


def enforce_token_scope(
    body: RecommendBody | SimilarBody | PageBody, token_user_id: str, services: ServiceContainer
) -> None:
    if body.user_id is None:
        body.user_id = token_user_id
    require_token_user(body.user_id, token_user_id)
    public_properties = services.settings.public_properties
    body.readable_properties = public_properties
    _require_public_rules(body.lists if isinstance(body, PageBody) else [body], public_properties)


def _require_public_rules(lists: Iterable[ListOptions], public_properties: Collection[str]) -> None:
    """A rule on a property reveals its values. The error does not say whether it exists."""
    for options in lists:
        for name, path in options.to_rules().iterate_references():
            if name != CATEGORIES and name not in public_properties:
                raise HTTPException(
                    HTTPStatus.FORBIDDEN,
                    f"{path:.200}: a browser token cannot use the property {name!r:.80}; "
                    "expected one that the setting public_properties lists",
                )


def _build_request(
    options: RecommendBody | SimilarBody | PageListBody,
    call_options: CallOptions,
    user_id: str,
    anchor_ids: Sequence[str] = (),
    impression_id: str | None = None,
) -> RecommendationRequest:
    return RecommendationRequest(
        user_id=user_id,
        list_length=options.n,
        filters=options.to_filters(),
        placement=options.placement,
        context=encode_context(call_options.context) if call_options.context else "",
        anchor_item_id=anchor_ids[-1] if anchor_ids else None,
        impression_id=impression_id,
        basket_item_ids=anchor_ids if len(anchor_ids) > 1 else (),
        rules=options.to_rules(),
        is_tracked=call_options.track,
        is_explained=call_options.explain,
    )


def _build_reply(
    result: RecommendationResult, call_options: CallOptions, services: ServiceContainer
) -> Recommendation:
    impression = result.impression
    items: list[ScoredItem] = [
        {"item_id": item_id, "score": score}
        for item_id, score in zip(impression.item_ids, result.scores, strict=True)
    ]
    if call_options.details:
        _add_item_details(items, call_options.readable_properties, services)
    if call_options.explain:
        for item, reason in zip(items, result.reasons, strict=True):
            item["reason"] = reason
    return {
        "recommendation_id": impression.id,
        "user_id": impression.user_id,
        "arm": impression.arm,
        "epoch": impression.epoch,
        "fallback": impression.is_fallback,
        "items": items,
    }


def _add_item_details(
    items: list[ScoredItem], readable_properties: Collection[str] | None, services: ServiceContainer
) -> None:
    catalogue = services.synchroniser.cached_state.catalogue
    for item in items:
        details = catalogue.get_details(item["item_id"])
        item["title"] = details["title"]
        item["categories"] = details["categories"]
        item["properties"] = {
            name: value
            for name, value in details["properties"].items()
            if readable_properties is None or name in readable_properties
        }


RECOMMEND_ROUTE = FastRoute(
    path="/recommend",
    parse_body=TypeAdapter(RecommendBody).validator.validate_json,
    enforce_token_scope=enforce_token_scope,
    endpoint=recommend_items,
)
SIMILAR_ROUTE = FastRoute(
    path="/similar",
    parse_body=TypeAdapter(SimilarBody).validator.validate_json,
    enforce_token_scope=enforce_token_scope,
    endpoint=find_similar_items,
)
PAGE_ROUTE = FastRoute(
    path="/page",
    parse_body=TypeAdapter(PageBody).validator.validate_json,
    enforce_token_scope=enforce_token_scope,
    endpoint=recommend_page,
)
