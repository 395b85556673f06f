"""Turns ranked lists into the impressions that are returned and logged."""

from collections.abc import Mapping, Sequence

from armlane.data.id_index import IdIndex
from armlane.data.impressions import Impression, get_first_page_id, make_impression_id
from armlane.data.predicates import MATCH_ALL
from armlane.lifecycle.plan import Plan
from armlane.retrieval.ranked_batch import RankedList
from armlane.schemas import Reason
from armlane.serving.requests import (
    RecommendationRequest,
    RecommendationResult,
    RequestFilters,
    ResolvedRequest,
)

UNKNOWN_CANDIDATE_SOURCE = "unknown_candidate"


def build_results(
    plan: Plan,
    requests_by_arm: Mapping[str, Sequence[ResolvedRequest]],
    lists: Sequence[RankedList],
    items: IdIndex,
    now: float,
) -> dict[int, RecommendationResult]:
    """Return the results by batch index. `lists` is in the order of `requests_by_arm`."""
    id_prefix = make_impression_id(now)  # one random draw for the whole batch
    epoch = plan.epoch
    placement = plan.placement
    get_item_id = items.ids.__getitem__
    ranked_lists = iter(lists)
    results = {}
    for arm, resolved_requests in requests_by_arm.items():
        for resolved, ranked in zip(resolved_requests, ranked_lists, strict=False):
            request = resolved.request
            impression = Impression(
                id=request.impression_id or f"{id_prefix}{resolved.batch_index:04x}",
                user_id=request.user_id,
                epoch=epoch,
                arm=arm,
                is_fallback=ranked.is_fallback,
                served_at=now,
                item_ids=[*map(get_item_id, ranked.item_indices)],
                placement=placement,
                context=resolved.context,
                anchor_item_id=request.anchor_item_id,
                source_runs=ranked.source_runs,
            )
            result = RecommendationResult(impression, ranked.scores, ranked.reasons)
            if request.filters:
                result = _append_unknown_candidates(result, request, request.filters, items)
                result = _link_to_first_page(result, request.filters.after)
            results[resolved.batch_index] = result
    return results


def _append_unknown_candidates(
    result: RecommendationResult,
    request: RecommendationRequest,
    filters: RequestFilters,
    items: IdIndex,
) -> RecommendationResult:
    """Complete a short list with the request's candidates that are not in the catalogue."""
    has_conditions = filters.categories is not None or request.rules.predicate != MATCH_ALL
    if not filters.candidates or has_conditions:
        return result
    impression = result.impression
    excluded_ids = {*filters.exclude, *request.basket_item_ids, request.anchor_item_id}
    unknown_ids = [
        item_id
        for item_id in dict.fromkeys(filters.candidates)
        if item_id not in items and item_id not in excluded_ids
    ]
    added_ids = unknown_ids[: request.list_length - len(impression.item_ids)]
    if not added_ids:
        return result
    lowest_score = result.scores[-1] if result.scores else 0.0
    impression = impression._replace(
        item_ids=[*impression.item_ids, *added_ids],
        source_runs=[*impression.source_runs, (UNKNOWN_CANDIDATE_SOURCE, len(added_ids))],
    )
    added_reasons = [Reason(type="fallback") for _ in added_ids if request.is_explained]
    return RecommendationResult(
        impression=impression,
        scores=result.scores + [lowest_score] * len(added_ids),
        reasons=[*result.reasons, *added_reasons],
    )


def _link_to_first_page(
    result: RecommendationResult, previous_page_id: str | None
) -> RecommendationResult:
    if not previous_page_id:
        return result
    page_id = f"{result.impression.id}-{get_first_page_id(previous_page_id)}"
    return result._replace(impression=result.impression._replace(id=page_id))
