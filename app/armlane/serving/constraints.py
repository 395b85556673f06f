"""Translates the options of a request from ids and names to the arrays that ranking uses."""

from dataclasses import replace

from armlane.data.events import EVENT_TYPE_BY_NAME
from armlane.data.merchandising import ListRules
from armlane.data.predicates import combine_predicates
from armlane.data.query import QueryFilter
from armlane.ranking.arrangement import Arrangement, ItemBoost, ItemPin
from armlane.serving.catalogue_view import CatalogueView
from armlane.serving.requests import NO_FILTERS, RecommendationRequest


def build_query_filter(
    request: RecommendationRequest, catalogue: CatalogueView, *, needs_repeats: bool
) -> QueryFilter:
    """`needs_repeats` is whether the user's arm recommends repeats by design."""
    filters = request.filters or NO_FILTERS
    rules = request.rules
    if filters.exclude or filters.candidates is not None or request.basket_item_ids:
        filters = replace(filters, exclude=[*filters.exclude, *request.basket_item_ids])
        query_filter = QueryFilter(catalogue.get_allowed_mask(filters, rules.predicate))
    else:
        predicate = combine_predicates(rules.predicate, filters.get_category_predicate())
        query_filter = catalogue.get_filter(predicate)

    if needs_repeats or filters.repeats or rules.repeats:
        query_filter = replace(query_filter, allows_repeats=True)
    if rules.exclude_event_types is not None:
        event_types = [EVENT_TYPE_BY_NAME[name] for name in rules.exclude_event_types]
        query_filter = replace(query_filter, excluded_event_types=event_types)
    if request.remote_reply:
        remote_items = catalogue.find_items(request.remote_reply.item_ids)
        query_filter = replace(query_filter, remote_items=remote_items)
    if request.basket_item_ids:
        basket_items = catalogue.find_items(request.basket_item_ids)
        query_filter = replace(query_filter, basket_items=basket_items)
    return query_filter


def build_arrangement(rules: ListRules, catalogue: CatalogueView) -> Arrangement:
    return Arrangement(
        boosts=[
            ItemBoost(catalogue.get_filter(predicate).allowed_mask, multiplier)
            for predicate, multiplier in rules.boosts
        ],
        pins=[
            ItemPin(catalogue.items[item_id], position)
            for item_id, position in rules.pins
            if item_id in catalogue.items
        ],
        max_per_property=rules.max_per_property,
        properties=catalogue,
    )
