"""The ranking pipeline, which the API, the simulator and offline evaluation all call.

    features -> candidate source -> filter -> top k -> fallback -> rules -> reranker

The features arrive as a QueryBatch. No stage does any I/O. Boosts, caps and pins select from
the pipeline's output: see `arranged_ranking.py`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from armlane.arms.base import Model, as_candidate_source
from armlane.common.array_types import FloatArray
from armlane.data.query import QueryBatch
from armlane.ranking.rules import Rule
from armlane.retrieval.filters import ItemFilter
from armlane.retrieval.list_builder import ListBuilder, NamedSource
from armlane.retrieval.ranked_batch import RankedBatch


class Reranker(Protocol):
    """Reorders the best candidates of each query, whatever their source."""

    @property
    def extra_candidate_count(self) -> int:
        """How many candidates it takes beyond the length of the list."""

    def score(self, queries: QueryBatch, candidates: RankedBatch, rng: Generator) -> FloatArray:
        """Return a score for each entry of `candidates.item_indices`."""


class QueryGroup(NamedTuple):
    """Consecutive queries of a batch that are assigned to the same arm."""

    source: NamedSource | None
    """None for an arm that has no model."""
    query_count: int


@dataclass(frozen=True)
class RankingPipeline:
    fallback: NamedSource
    """It scores every item, so a list is short only if too few items are eligible."""
    rng: Generator
    backup_sources: Sequence[NamedSource] = ()
    """Tried in order before `fallback`."""
    rules: Sequence[Rule] = ()
    reranker: Reranker | None = None

    def rank(
        self, queries: QueryBatch, groups: Iterable[QueryGroup], list_lengths: Sequence[int] | int
    ) -> RankedBatch:
        """Return the best eligible items for each query."""
        query_indices = np.arange(len(queries), dtype=np.int32)
        required_lengths = np.full(len(queries), list_lengths, np.int32)
        extra_count = self.reranker.extra_candidate_count if self.reranker else 0
        item_filter = ItemFilter.from_queries(queries)
        builder = ListBuilder(queries, item_filter, required_lengths + extra_count, self.rng)

        start = 0
        for source, query_count in groups:
            if source is not None:
                builder.append_from(source, query_indices[start : start + query_count])
            start += query_count

        is_fallback = builder.lengths < required_lengths
        if np.count_nonzero(is_fallback):
            for source in (*self.backup_sources, self.fallback):
                builder.append_from(source, query_indices[builder.lengths < required_lengths])

        for rule in self.rules:
            rule.apply(builder)

        ranked = builder.build(is_fallback)
        if self.reranker is None:
            return ranked
        return ranked.sort_by(self.reranker.score(queries, ranked, self.rng), required_lengths)

    def get_fallback_names(self, group: QueryGroup) -> set[str]:
        """Return the names of the sources that complete the lists of `group`."""
        names = {source.name for source in (*self.backup_sources, self.fallback)}
        return names - {group.source.name} if group.source else names

    def rank_with_model(
        self, model: Model, queries: QueryBatch, list_lengths: Sequence[int] | int
    ) -> RankedBatch:
        """Rank all queries with one model."""
        group = QueryGroup(NamedSource("model", as_candidate_source(model)), len(queries))
        return self.rank(queries, [group], list_lengths)
