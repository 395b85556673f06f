"""The kernel that appends each query's best eligible candidates to its list."""

from heapq import heappop, heappush, heapreplace
from typing import NamedTuple, Self

import numpy as np

from armlane.common.jit import (
    BoolVector,
    FloatMatrix,
    FloatVector,
    IntMatrix,
    IntVector,
    Out,
    jit,
    jit_inline,
)
from armlane.retrieval.candidates import MISSING_SCORE, ScoredCandidates
from armlane.retrieval.filters import ItemFilter

BLOCK_SIZE = 64
"""Scores that one vectorised comparison can skip."""

type Heap = list[tuple[np.float32, np.int32, np.int32]]
"""A min-heap of (score, negated scan order, item)."""


class ListBuffers(NamedTuple):
    """The lists under construction, with one row for each query."""

    item_indices: IntMatrix
    scores: FloatMatrix
    source_indices: IntMatrix
    lengths: IntVector
    target_lengths: IntVector

    @classmethod
    def allocate(cls, target_lengths: IntVector, capacity: int) -> Self:
        """Return an empty list for each target length."""
        shape = (len(target_lengths), capacity)
        return cls(
            item_indices=np.full(shape, -1, np.int32),
            scores=np.zeros(shape, np.float32),
            source_indices=np.zeros(shape, np.int32),
            lengths=np.zeros(len(target_lengths), np.int32),
            target_lengths=target_lengths,
        )


@jit
def append_top_k(
    candidates: ScoredCandidates,
    source_index: int,
    query_indices: IntVector,
    scan_starts: FloatVector,
    item_filter: ItemFilter,
    lists: Out[ListBuffers],
    needs_more_candidates: Out[BoolVector],
) -> None:
    """Extend the lists of `query_indices` towards their target lengths.

    Each scan starts at a random fraction of its row (`scan_starts`) and wraps around. A tie goes
    to the first item found, so a catalogue without history is shown in full.

    If an item outside `candidates` could belong in a list, that list is left unchanged and is
    marked in `needs_more_candidates`.
    """
    is_excluded = np.zeros(item_filter.allowed_masks.shape[1], np.bool_)
    heap = [(MISSING_SCORE, np.int32(0), np.int32(0)) for _ in range(0)]  # typed, and empty
    for row, query in enumerate(query_indices):
        # Each array has either one row for each query or one row for all.
        scores = candidates.scores[row % len(candidates.scores)]
        items = candidates.item_indices[row % len(candidates.item_indices)]
        upper_bound = candidates.upper_bounds[row % len(candidates.upper_bounds)]
        capacity = lists.target_lengths[query] - lists.lengths[query]

        _mark_excluded_items(item_filter, lists, query, is_excluded, True)
        start = int(scan_starts[row] * len(scores))
        threshold = _scan(scores, items, start, item_filter, query, is_excluded, capacity, heap)
        _mark_excluded_items(item_filter, lists, query, is_excluded, False)

        needs_more_candidates[row] = threshold < upper_bound
        if needs_more_candidates[row]:
            heap.clear()
        _move_heap_to_list(heap, source_index, lists, query)


@jit_inline
def _mark_excluded_items(
    item_filter: ItemFilter, lists: ListBuffers, query: int, is_excluded: BoolVector, value: bool
) -> None:
    """Set or clear the marks of one query. Clearing them is cheaper than zeroing the array."""
    for entry in range(item_filter.history_indptr[query], item_filter.history_indptr[query + 1]):
        is_excluded[item_filter.history_items[entry]] = value and item_filter.excluded_mask[entry]
    for position in range(lists.lengths[query]):
        is_excluded[lists.item_indices[query, position]] = value
    if item_filter.anchor_items[query] >= 0:
        is_excluded[item_filter.anchor_items[query]] = value


@jit_inline
def _scan(
    scores: FloatVector,
    items: IntVector,
    start: int,
    item_filter: ItemFilter,
    query: int,
    is_excluded: BoolVector,
    capacity: int,
    heap: Heap,
) -> np.float32:
    """Collect the best `capacity` eligible items, and return the score that another must exceed."""
    hidden_mask = item_filter.hidden_mask
    allowed_masks = item_filter.allowed_masks
    mask_index = item_filter.allowed_mask_indices[query]
    threshold = MISSING_SCORE
    scanned_count = 0
    while scanned_count < len(scores):
        start = start if start < len(scores) else 0
        block_size = min(BLOCK_SIZE, len(scores) - scanned_count, len(scores) - start)
        if block_size < BLOCK_SIZE or _has_score_above(scores, start, threshold):
            for offset in range(block_size):
                score = scores[np.uint64(start + offset)]
                if not score > threshold:
                    continue
                item = items[start + offset] if len(items) else start + offset
                if is_excluded[item] or (item < len(hidden_mask) and hidden_mask[item]):
                    continue
                if mask_index >= 0 and not allowed_masks[mask_index, item]:
                    continue
                entry = (score, np.int32(-scanned_count - offset), np.int32(item))
                if len(heap) < capacity:
                    heappush(heap, entry)
                else:
                    heapreplace(heap, entry)
                if len(heap) == capacity:
                    threshold = heap[0][0]
        start += block_size
        scanned_count += block_size
    return threshold


@jit_inline
def _has_score_above(scores: FloatVector, start: int, threshold: np.float32) -> bool:
    """Test one whole block. The fixed length and the absence of branches let it be vectorised."""
    found = np.int32(0)
    for offset in range(BLOCK_SIZE):
        found |= np.int32(scores[np.uint64(start + offset)] > threshold)
    return bool(found)


@jit_inline
def _move_heap_to_list(heap: Heap, source_index: int, lists: ListBuffers, query: int) -> None:
    """Scores are capped at the list's last one, so a list from several sources stays sorted."""
    previous_length = lists.lengths[query]
    max_score = lists.scores[query, previous_length - 1] if previous_length else np.float32(np.inf)
    lists.lengths[query] += len(heap)
    while heap:
        score, _, item = heappop(heap)
        position = previous_length + len(heap)
        lists.item_indices[query, position] = item
        lists.scores[query, position] = min(score, max_score)
        lists.source_indices[query, position] = source_index
