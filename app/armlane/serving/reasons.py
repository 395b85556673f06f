"""Says why each item is in its list."""

from collections.abc import Mapping, Sequence

from armlane.data.merchandising import PINNED_SOURCE
from armlane.data.query import QueryBatch
from armlane.ranking.explanation import Dependence, find_dependences
from armlane.ranking.rules import NEW_ITEM_SOURCE
from armlane.retrieval.baskets import get_model_input
from armlane.retrieval.list_builder import NamedSource
from armlane.retrieval.ranked_batch import RankedList
from armlane.schemas import Reason, ReasonType

TRENDING_ALGORITHMS = frozenset({"trending", "popularity", "blend"})
"""Those that rank by the events of all users where the user's own history does not matter."""

_REASON_TYPE_BY_SOURCE: dict[str, ReasonType] = {
    PINNED_SOURCE: "pinned",
    NEW_ITEM_SOURCE: "new_item",
}


class ListExplainer:
    def __init__(
        self,
        item_ids: Sequence[str],
        algorithms: Mapping[str, str],
        sources: Mapping[str, NamedSource],
    ) -> None:
        """`algorithms` and `sources` are keyed by arm name."""
        self._item_ids = item_ids
        self._algorithms = algorithms
        self._sources = sources

    def explain_list(self, query: QueryBatch, ranked: RankedList) -> list[Reason]:
        """Return a reason for each position of the one query's list."""
        items_by_source: dict[str, list[int]] = {}
        for item_index, source in zip(ranked.item_indices, ranked.get_sources(), strict=True):
            items_by_source.setdefault(source, []).append(item_index)
        reasons_by_item: dict[int, Reason] = {}
        for source, item_indices in items_by_source.items():
            reasons = self._explain_items(source, query, item_indices)
            reasons_by_item.update(zip(item_indices, reasons, strict=True))
        return [reasons_by_item[item_index] for item_index in ranked.item_indices]

    def _explain_items(self, name: str, query: QueryBatch, item_indices: list[int]) -> list[Reason]:
        named_source = self._sources.get(name)
        if named_source is None:
            return [Reason(type=_REASON_TYPE_BY_SOURCE.get(name, "fallback"))] * len(item_indices)
        dependences = find_dependences(named_source.source, get_model_input(query), item_indices)
        is_similar = query.anchor_items is not None
        return [
            self._describe_dependence(name, entry, is_similar=is_similar) for entry in dependences
        ]

    def _describe_dependence(self, arm: str, dependence: Dependence, *, is_similar: bool) -> Reason:
        if not dependence.is_personalised:
            is_trending = self._algorithms[arm] in TRENDING_ALGORITHMS
            return Reason(type="trending" if is_trending else "arm")
        reason = Reason(type="similar" if is_similar else "history")
        if dependence.history_item is not None:
            reason["item_id"] = self._item_ids[dependence.history_item]
        return reason
