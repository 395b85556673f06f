"""Exact maximum inner product search over item vectors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from armlane.common.array_types import FloatArray, IntArray
from armlane.data.query import QueryFilter
from armlane.retrieval.candidates import DEPTH_GROWTH, MISSING_SCORE, ScoredCandidates

MIN_DEPTH = 1024
DEPTH_SAMPLE_SIZE = 64
"""The number of query vectors from which the depth is estimated."""
TYPICAL_LAST_RANK = 40
"""The rank at which a typical list ends, counting the excluded items above it."""
DEPTH_QUANTILE = 0.9
"""The fraction of typical queries that need no retry."""


@dataclass(frozen=True)
class EmbeddingIndex:
    """Item vectors by descending norm. By Cauchy-Schwarz, a norm bounds all the later scores."""

    vectors: FloatArray
    """Shape (items, factors)."""
    norms: FloatArray
    item_by_row: IntArray
    row_by_item: IntArray
    depth: int
    """The number of rows that a first attempt scores."""

    @classmethod
    def from_vectors(cls, item_vectors: FloatArray, typical_queries: FloatArray) -> Self:
        """Index `item_vectors`, with a depth that suits the vectors in `typical_queries`."""
        item_norms = np.linalg.norm(item_vectors, axis=1)
        item_by_row = np.argsort(-item_norms, kind="stable").astype(np.int32)
        vectors = item_vectors[item_by_row]
        norms = item_norms[item_by_row]
        return cls(
            vectors=vectors,
            norms=norms,
            item_by_row=item_by_row,
            row_by_item=item_by_row.argsort().astype(np.int32),
            depth=max(MIN_DEPTH, _estimate_depth(vectors, norms, typical_queries)),
        )

    def search(
        self,
        query_vectors: FloatArray,
        depth_multiplier: int,
        filters: Collection[QueryFilter] = (),
    ) -> ScoredCandidates:
        """Score items by inner product with `query_vectors`, of shape (queries, factors).

        A zero vector gets no candidates. `filters`, in query order, only narrow the search: the
        caller must still apply them.
        """
        item_count = len(self.vectors)
        depth = depth_multiplier * self.depth
        is_exhaustive = depth >= item_count
        if len(filters) == len(query_vectors) and not is_exhaustive:
            item_sets = [entry.narrow_items for entry in filters if entry.narrow_items is not None]
            if len(item_sets) == len(filters):
                return self._score_allowed_items(query_vectors, item_sets)

        scores = query_vectors @ self.vectors[:depth].T
        query_norms = np.sqrt(np.vecdot(query_vectors, query_vectors))
        if is_exhaustive:
            upper_bounds = np.full_like(query_norms, MISSING_SCORE)
        else:
            upper_bounds = query_norms * self.norms[depth]
        if np.count_nonzero(query_norms) < len(query_norms):
            is_zero_vector = query_norms == 0
            scores[is_zero_vector] = MISSING_SCORE
            upper_bounds[is_zero_vector] = MISSING_SCORE
        return ScoredCandidates(scores, self.item_by_row[np.newaxis, :depth], upper_bounds)

    def _score_allowed_items(
        self, query_vectors: FloatArray, item_sets: Sequence[IntArray]
    ) -> ScoredCandidates:
        # One column of padding keeps the width above 0, which would mean every item.
        width = max(map(len, item_sets), default=0) + 1
        candidates = ScoredCandidates.allocate(len(query_vectors), width)
        for query in np.flatnonzero(query_vectors.any(axis=1)).tolist():
            items = item_sets[query][: item_sets[query].searchsorted(len(self.vectors))]
            item_vectors = self.vectors.take(self.row_by_item[items], axis=0)
            candidates.item_indices[query, : len(items)] = items
            candidates.scores[query, : len(items)] = item_vectors @ query_vectors[query]
        return candidates


def _estimate_depth(vectors: FloatArray, norms: FloatArray, typical_queries: FloatArray) -> int:
    """Return the row at which the upper bound falls below the last score of most lists."""
    stride = 1 + len(typical_queries) // DEPTH_SAMPLE_SIZE
    sample = typical_queries[::stride]
    sample = sample[np.linalg.norm(sample, axis=1) > 0]
    if len(sample) == 0 or len(vectors) <= MIN_DEPTH:
        return len(vectors)
    scores = sample @ vectors[: DEPTH_GROWTH * MIN_DEPTH].T
    last_scores = np.partition(scores, -TYPICAL_LAST_RANK, axis=1)[:, -TYPICAL_LAST_RANK]
    min_competitive_norms = last_scores / np.linalg.norm(sample, axis=1)
    required_depths = (-norms).searchsorted(-min_competitive_norms)
    return int(np.quantile(required_depths, DEPTH_QUANTILE))
