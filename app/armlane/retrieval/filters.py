"""The filter stage: everything that makes an item ineligible for a query."""

from typing import NamedTuple, Self

import numpy as np

from armlane.common.jit import BoolMatrix, BoolVector, IntVector
from armlane.data.query import QueryBatch


class ItemFilter(NamedTuple):
    """The filters of a batch as arrays. Top-k selection applies them while it scans the scores."""

    history_indptr: IntVector
    history_items: IntVector
    excluded_mask: BoolVector
    """For each entry of `history_items`, whether it excludes its item."""
    anchor_items: IntVector
    """By query: an item that must not be similar to itself, or -1."""
    allowed_mask_indices: IntVector
    """By query: its row in `allowed_masks`, or -1 if every item is allowed."""
    allowed_masks: BoolMatrix
    hidden_mask: BoolVector
    """By item, for all queries. Items past its end are visible."""

    @classmethod
    def from_queries(cls, queries: QueryBatch) -> Self:
        no_indices = np.full(len(queries), -1, np.int32)
        # Requests with equal rules share one mask, which is then passed on once.
        masks = {id(entry.allowed_mask): entry.allowed_mask for entry in queries.filters.values()}
        rows_by_mask_id = {mask_id: row for row, mask_id in enumerate(masks)}
        allowed_mask_indices = no_indices.copy()
        for query_index, query_filter in queries.filters.items():
            allowed_mask_indices[query_index] = rows_by_mask_id[id(query_filter.allowed_mask)]
        return cls(
            history_indptr=queries.interactions.indptr,
            history_items=queries.interactions.item_indices,
            excluded_mask=_get_excluded_mask(queries),
            anchor_items=no_indices if queries.anchor_items is None else queries.anchor_items,
            allowed_mask_indices=allowed_mask_indices,
            allowed_masks=_stack_masks(list(masks.values()), queries.interactions.item_count),
            hidden_mask=queries.items.hidden_mask,
        )

    def is_eligible(self, query_index: int, item_index: int) -> bool:
        """Apply the tests of top-k selection to one item."""
        history = slice(*self.history_indptr[query_index : query_index + 2])
        mask_index = self.allowed_mask_indices[query_index]
        return not (
            item_index == self.anchor_items[query_index]
            or (item_index < len(self.hidden_mask) and self.hidden_mask[item_index])
            or (mask_index >= 0 and not self.allowed_masks[mask_index, item_index])
            or item_index in self.history_items[history][self.excluded_mask[history]]
        )


def _get_excluded_mask(queries: QueryBatch) -> BoolVector:
    """A filter that all queries share is applied to all their histories in one step."""
    filters = queries.filters
    if len(filters) == len(queries) and len(set(map(id, filters.values()))) == 1:
        return filters[0].get_excluded_mask(queries.interactions)
    return queries.get_excluded_mask()


def _stack_masks(masks: list[BoolVector], item_count: int) -> BoolMatrix:
    if len(masks) == 1:
        return masks[0][np.newaxis]  # a view, so its cost does not grow with the catalogue
    return np.array(masks, bool).reshape(len(masks), item_count)
