"""A request for a list, and its possible results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from armlane.arms.remote import Remote
from armlane.data.impressions import DEFAULT_PLACEMENT, Impression, get_first_page_id
from armlane.data.merchandising import NO_RULES, ListRules
from armlane.data.predicates import Condition, Not, Predicate, combine_predicates
from armlane.data.properties import CATEGORIES, encode_value
from armlane.errors import ErrorCode, InputError
from armlane.schemas import Reason


@dataclass(frozen=True)
class RequestFilters:
    """The options that restrict a list. The fields have their names in the HTTP API."""

    categories: Sequence[str] | None = None
    exclude_categories: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    repeats: bool = False
    after: str | None = None
    max_impressions: int | None = None

    @property
    def needs_impressions(self) -> bool:
        """Whether `exclude_shown_items` has any effect."""
        return bool(self.after or self.max_impressions)

    def get_category_predicate(self) -> Predicate:
        predicates: list[Predicate] = []
        if self.categories is not None:
            predicates.append(_match_categories(self.categories))
        if self.exclude_categories:
            predicates.append(Not(_match_categories(self.exclude_categories)))
        return combine_predicates(*predicates)

    def exclude_shown_items(self, impressions: Sequence[Impression]) -> Self:
        """Add the items that `after` and `max_impressions` rule out in `impressions`."""
        excluded = list(self.exclude)
        if self.after:
            pages = _find_pages(self.after, impressions)
            excluded += [item_id for page in pages for item_id in page.item_ids]
        if self.max_impressions:
            counts = Counter(item_id for shown in impressions for item_id in shown.item_ids)
            excluded += [item_id for item_id in counts if counts[item_id] >= self.max_impressions]
        return replace(self, exclude=excluded)


NO_FILTERS = RequestFilters()


class RemoteReply(NamedTuple):
    arm_name: str
    item_ids: Sequence[str]
    """Best first. Empty if the call failed."""


class RecommendationRequest(NamedTuple):
    user_id: str
    list_length: int
    filters: RequestFilters | None = None
    placement: str = DEFAULT_PLACEMENT
    context: str = ""
    """Encoded by `encode_context`."""
    anchor_item_id: str | None = None
    """For a list of similar items, the item that they must be similar to. In a basket, the last."""
    impression_id: str | None = None
    """Set in advance if `user_id` is an anonymous id that is derived from it."""
    remote_reply: RemoteReply | None = None
    basket_item_ids: Sequence[str] = ()
    """Empty unless there are several anchor items."""
    rules: ListRules = NO_RULES
    is_tracked: bool = True
    """Whether the list is logged as an impression."""
    is_explained: bool = False

    @property
    def has_constraints(self) -> bool:
        """Whether ranking needs a `QueryFilter` for the request."""
        has_rules = self.rules is not NO_RULES
        return has_rules or bool(self.filters or self.remote_reply or self.basket_item_ids)


class ResolvedRequest(NamedTuple):
    """A request whose user has been looked up in the snapshot."""

    request: RecommendationRequest
    batch_index: int
    user_hash: int
    user_index: int
    """The user's row in the snapshot, or -1."""
    context: str
    """The request's context, with the `history` feature added."""


class RecommendationResult(NamedTuple):
    impression: Impression
    scores: list[float]
    reasons: Sequence[Reason] = ()
    """One for each item if the request asked for them."""


class RemoteCallRequired(NamedTuple):
    """The user's arm is remote: call it, and submit the request again with `remote_reply`.

    The call is made outside the batch, so that it delays no other request.
    """

    arm_name: str
    arm: Remote


def _match_categories(categories: Sequence[str]) -> Condition:
    return Condition(CATEGORIES, "in", tuple(map(encode_value, categories)))


def _find_pages(previous_page_id: str, impressions: Sequence[Impression]) -> list[Impression]:
    first_page_id = get_first_page_id(previous_page_id)
    pages = [page for page in impressions if get_first_page_id(page.id) == first_page_id]
    if not {previous_page_id, first_page_id} <= {page.id for page in pages}:
        raise InputError(
            f"The pages up to {previous_page_id!r} are not among the user's recent lists; "
            "request page one again",
            field="after",
            code=ErrorCode.UNKNOWN_PAGE,
        )
    return pages
