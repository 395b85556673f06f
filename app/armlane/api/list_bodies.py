"""The bodies of the requests for lists."""

import json
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from armlane.api.field_types import MAX_ARRAY_LENGTH, Categories, Id, RequestBody, Text
from armlane.api.rule_bodies import RuleOptions
from armlane.data.context import CONTEXT_KEY_PATTERN, HISTORY_KEY
from armlane.data.impressions import DEFAULT_PLACEMENT, SIMILAR_PLACEMENT
from armlane.data.limits import MAX_LIST_LENGTH
from armlane.data.merchandising import NO_RULES, ListRules
from armlane.errors import InputError
from armlane.serving.requests import NO_FILTERS, RequestFilters

MAX_CONTEXT_KEY_COUNT = 8
MAX_CONTEXT_VALUE_LENGTH = 64
MAX_BASKET_SIZE = 1000
MAX_LISTS_PER_PAGE = 10


def _convert_integer_or_boolean_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


Ids = Annotated[list[Id], Field(max_length=MAX_ARRAY_LENGTH)]
ContextKey = Annotated[str, Field(pattern=CONTEXT_KEY_PATTERN)]
_ContextText = Annotated[str, Field(max_length=MAX_CONTEXT_VALUE_LENGTH)] | None
ContextValue = Annotated[
    _ContextText,
    BeforeValidator(
        _convert_integer_or_boolean_to_text, json_schema_input_type=_ContextText | bool | int
    ),
]
Context = dict[ContextKey, ContextValue]


class FilterOptions(RequestBody):
    """The options that restrict which items a list may hold."""

    categories: Categories | None = Field(None, min_length=1)
    """Only items in at least one of these categories."""
    exclude_categories: Categories | None = None
    """No item in any of these categories."""
    candidates: Ids | None = None
    """Only these items, in the arm's order."""
    exclude: Ids | None = None
    """None of these items."""
    repeats: bool = False
    """Also allow items that the user has clicked, bought or rated highly."""
    after: Id | None = None
    """The `recommendation_id` of the previous page. No item of an earlier page is repeated."""
    max_impressions: int | None = Field(None, ge=1, le=100)
    """Exclude items that are in this many of the user's recent lists."""

    def to_filters(self) -> RequestFilters | None:
        """Return None if nothing is restricted, so that ranking needs no mask for the request."""
        if FILTER_OPTION_NAMES.isdisjoint(self.model_fields_set):
            return None
        filters = RequestFilters(
            categories=self.categories,
            exclude_categories=self.exclude_categories or (),
            candidates=self.candidates,
            exclude=self.exclude or (),
            repeats=self.repeats,
            after=self.after,
            max_impressions=self.max_impressions,
        )
        return None if filters == NO_FILTERS else filters


FILTER_OPTION_NAMES = frozenset(FilterOptions.model_fields)
RULE_OPTION_NAMES = frozenset({*RuleOptions.model_fields, "repeats"})


class ListOptions(FilterOptions, RuleOptions):
    """The options of one list."""

    n: int = Field(10, ge=1, le=MAX_LIST_LENGTH)
    """The list length. The list is shorter only if fewer items are eligible."""

    def to_rules(self) -> ListRules:
        """Raise InputError if a filter is invalid."""
        if RULE_OPTION_NAMES.isdisjoint(self.model_fields_set):
            return NO_RULES
        given_names = self.model_fields_set & RULE_OPTION_NAMES
        return _parse_rules(self.model_dump_json(include=given_names, exclude_none=True))


@lru_cache(maxsize=64)
def _parse_rules(content: str) -> ListRules:
    """Cached, because a page sends the same rules for all of its visitors."""
    return ListRules.from_document(json.loads(content))


class CallOptions(RequestBody):
    """The options that apply to all lists of one call."""

    context: Context | None = Field(None, max_length=MAX_CONTEXT_KEY_COUNT)
    """Features with few distinct values, such as device and country, to segment traffic by."""
    details: bool = False
    """Add each item's title, categories and properties."""
    explain: bool = False
    """Add each item's reason."""
    track: bool = True
    """If false, the list is neither counted nor trained on."""

    @cached_property
    def readable_properties(self) -> Collection[str] | None:
        """None means all. It is assigned when the caller has a browser token."""
        return None

    @field_validator("context")
    @classmethod
    def _reject_history_key(cls, context: Context | None) -> Context | None:
        if context and HISTORY_KEY in context:
            raise ValueError(f"The key {HISTORY_KEY!r} is reserved: the service adds it itself")
        return context


class AnchorOptions(RequestBody):
    item_id: Id | None = None
    item_ids: list[Id] | None = Field(None, min_length=1, max_length=MAX_BASKET_SIZE)
    """A basket, in place of `item_id`, with the latest item last."""

    def get_anchor_ids(self) -> list[str]:
        if self.item_id is not None and self.item_ids:
            raise InputError("Got both item_id and item_ids; expected one of them", "item_ids")
        return self.item_ids or ([] if self.item_id is None else [self.item_id])


class RecommendBody(ListOptions, CallOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [{"user_id": "ada"}]})

    user_id: Id
    """Any id, known or not."""
    placement: Text = DEFAULT_PLACEMENT
    """Where the list is shown. Each placement has its own arms, rules and report."""


class SimilarBody(ListOptions, CallOptions, AnchorOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [{"item_id": "stove"}]})

    user_id: Id | None = None
    """If omitted, the reply has an anonymous id, and any user's feedback can name the list."""
    placement: Text = SIMILAR_PLACEMENT


class PageListBody(ListOptions, AnchorOptions):
    """With `item_id` or `item_ids`, it is a list of similar items."""

    placement: Text


class PageBody(CallOptions):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"user_id": "ada", "lists": [{"placement": "default"}]}]}
    )

    user_id: Id
    lists: list[PageListBody] = Field(min_length=1, max_length=MAX_LISTS_PER_PAGE)
    """An item appears only in the first list that selects it."""
