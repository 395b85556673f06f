"""Scored candidates, and the protocol of the sources that retrieve them.

A source scores only the items that can reach a list, so the cost of a request does not grow with
the catalogue.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import FloatArray
from armlane.common.csr import CsrMatrix
from armlane.common.jit import FloatMatrix, FloatVector, IntMatrix, Out, jit
from armlane.data.query import QueryBatch

MISSING_SCORE = np.float32(-np.inf)
"""The score of an item that a model cannot score. Such an item is never recommended by it."""
DEPTH_GROWTH = 8
"""The factor by which `depth_multiplier` grows, from 1, on each retry."""
FULL_DEPTH = 2**31
"""A `depth_multiplier` that covers every item."""

_EVERY_ITEM = np.empty((1, 0), np.int32)
_NO_ITEM_OMITTED = np.full(1, MISSING_SCORE)


class ScoredCandidates(NamedTuple):
    """Each array has one row for each query, or a single row that applies to all queries."""

    scores: FloatMatrix
    """Shape (queries, candidates)."""
    item_indices: IntMatrix = _EVERY_ITEM
    """Shape (queries, candidates), padded with -1. Width 0 means every item, in order."""
    upper_bounds: FloatVector = _NO_ITEM_OMITTED
    """Shape (queries,). No omitted item scores higher."""

    @classmethod
    def allocate(cls, query_count: int, candidate_count: int) -> Self:
        """Return candidates that consist of padding, for the caller to fill in."""
        shape = (query_count, candidate_count)
        return cls(np.full(shape, MISSING_SCORE), np.full(shape, -1, np.int32))

    @property
    def is_in_item_order(self) -> bool:
        """Whether a column of `scores` is an item index."""
        return not self.item_indices.shape[1]

    def to_dense(self, query_count: int, item_count: int) -> FloatArray:
        """Return scores of shape (`query_count`, `item_count`), which the caller may modify."""
        shape = (query_count, item_count)
        # A view is copied, because its memory may belong to a model.
        if self.is_in_item_order and self.scores.shape == shape and self.scores.flags.owndata:
            return self.scores
        dense_scores = np.full(shape, MISSING_SCORE)
        if self.is_in_item_order:
            dense_scores[:, : self.scores.shape[1]] = self.scores
        else:
            _scatter_scores(self.scores, self.item_indices, dense_scores)
        return dense_scores

    def to_csr(self, item_count: int) -> CsrMatrix:
        """Return the rows of `scores` as a sparse matrix, without the missing scores."""
        rows, columns = (self.scores > MISSING_SCORE).nonzero()
        if self.is_in_item_order:
            item_indices = columns.astype(np.int32)
        else:
            item_indices = self.item_indices[rows % len(self.item_indices), columns]
        indptr = rows.searchsorted(np.arange(len(self.scores) + 1)).astype(np.int32)
        return CsrMatrix(indptr, item_indices, self.scores[rows, columns], item_count)


class CandidateSource(Protocol):
    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        """Return candidates for each query, from `depth_multiplier` times the usual depth.

        While a list is short or ends below its upper bound, the caller retries with a larger
        `depth_multiplier`. The result is therefore the same as if every item had been scored.
        """


@jit
def _scatter_scores(
    scores: FloatMatrix, item_indices: IntMatrix, dense_scores: Out[FloatMatrix]
) -> None:
    for query in range(len(dense_scores)):
        query_scores = scores[query % len(scores)]
        for column, item in enumerate(item_indices[query % len(item_indices)]):
            if 0 <= item < dense_scores.shape[1]:
                dense_scores[query, item] = query_scores[column]
