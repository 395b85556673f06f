"""Builds lists from candidate sources: retrieve, filter, and keep the best."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import BoolArray, IntArray
from armlane.data.query import QueryBatch
from armlane.retrieval.baskets import get_model_input
from armlane.retrieval.candidates import DEPTH_GROWTH, CandidateSource
from armlane.retrieval.filters import ItemFilter
from armlane.retrieval.ranked_batch import RankedBatch
from armlane.retrieval.top_k import ListBuffers, append_top_k

MAX_SCORES_PER_CHUNK = 1 << 17
"""Keeps the scores in the processor's cache, however many queries a batch has."""
MIN_QUERIES_PER_CHUNK = 16
"""In a large catalogue a source scores only a fraction of the items, so it can take this many."""


class NamedSource(NamedTuple):
    name: str
    """What an impression records for the positions that this source fills."""
    source: CandidateSource


class ListBuilder:
    """The lists of one batch of queries, which sources extend in turn."""

    def __init__(
        self, queries: QueryBatch, item_filter: ItemFilter, target_lengths: IntArray, rng: Generator
    ) -> None:
        self.queries = get_model_input(queries)
        self.rng = rng
        self._item_filter = item_filter
        self._source_names: list[str] = []
        self._lists = ListBuffers.allocate(target_lengths, int(target_lengths.max(initial=0)))

    @property
    def lengths(self) -> IntArray:
        return self._lists.lengths

    def append_from(self, source: NamedSource, query_indices: IntArray) -> None:
        """Extend these queries' lists with the best eligible items of `source`.

        `query_indices` is int32 and ascending, and each of the lists is below its target length.
        """
        self._source_names.append(source.name)
        self._retrieve_and_append(source.source, query_indices, depth_multiplier=1)

    def replace_last_items(self, source: NamedSource, query_indices: IntArray) -> None:
        """Give the last position of these lists to `source`, where it has an eligible item."""
        lists = self._lists
        lists.target_lengths[query_indices] = lists.lengths[query_indices]
        lists.lengths[query_indices] -= 1
        self.append_from(source, query_indices)
        lists.lengths[query_indices] = lists.target_lengths[query_indices]

    def build(self, is_fallback: BoolArray) -> RankedBatch:
        return RankedBatch(
            item_indices=self._lists.item_indices,
            scores=self._lists.scores,
            source_indices=self._lists.source_indices,
            source_names=self._source_names,
            lengths=self._lists.lengths,
            is_fallback=is_fallback,
        )

    def _retrieve_and_append(
        self, source: CandidateSource, query_indices: IntArray, depth_multiplier: int
    ) -> None:
        """Retrieve more candidates until no omitted item can belong in a list."""
        item_count = max(1, self.queries.interactions.item_count)
        chunk_size = max(MIN_QUERIES_PER_CHUNK, MAX_SCORES_PER_CHUNK // item_count)
        for start in range(0, len(query_indices), chunk_size):
            chunk = query_indices[start : start + chunk_size]
            queries = self.queries.select_queries(chunk)
            needs_more_candidates = np.zeros(len(chunk), bool)
            append_top_k(
                source.retrieve(queries, self.rng, depth_multiplier),
                len(self._source_names) - 1,
                chunk,
                self.rng.random(len(chunk), np.float32),
                self._item_filter,
                self._lists,
                needs_more_candidates,
            )
            if np.count_nonzero(needs_more_candidates):
                next_multiplier = depth_multiplier * DEPTH_GROWTH
                self._retrieve_and_append(source, chunk[needs_more_candidates], next_multiplier)
