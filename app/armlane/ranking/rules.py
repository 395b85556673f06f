"""The rule stage: changes to finished lists that apply to every arm alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import BoolArray
from armlane.data.query import QueryBatch
from armlane.retrieval.candidates import ScoredCandidates
from armlane.retrieval.list_builder import ListBuilder, NamedSource

NEW_ITEM_SOURCE = "new_item"
MIN_LENGTH_FOR_NEW_ITEM = 5


class Rule(Protocol):
    def apply(self, builder: ListBuilder) -> None:
        """Edit the lists in `builder`."""


@dataclass(frozen=True)
class NewItemRule:
    """Gives the last position of some lists to a random item that has had few impressions."""

    sources: Sequence[NamedSource]
    """One for each cohort of items. They get equal parts of `list_fraction`."""
    list_fraction: float

    @classmethod
    def from_masks(cls, cohort_masks: Sequence[BoolArray], list_fraction: float) -> Self:
        sources = [NamedSource(NEW_ITEM_SOURCE, UniformSource(mask)) for mask in cohort_masks]
        return cls(sources, list_fraction)

    def apply(self, builder: ListBuilder) -> None:
        if not self.sources:
            return
        draws = builder.rng.random(len(builder.lengths))
        is_selected = (draws < self.list_fraction) & (builder.lengths >= MIN_LENGTH_FOR_NEW_ITEM)
        selected_queries = np.flatnonzero(is_selected).astype(np.int32)
        if not len(selected_queries):
            return
        cohorts = (draws[selected_queries] * len(self.sources) / self.list_fraction).astype(int)
        for cohort, source in enumerate(self.sources):
            builder.replace_last_items(source, selected_queries[cohorts == cohort])


class UniformSource:
    """Offers the items of a mask as a tie, which top-k selection breaks at random."""

    def __init__(self, mask: BoolArray) -> None:
        item_indices = np.flatnonzero(mask).astype(np.int32)[np.newaxis]
        # Top-k selection caps the infinite score at that of the position before.
        scores = np.full(item_indices.shape, np.inf, np.float32)
        self._candidates = ScoredCandidates(scores, item_indices)

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        return self._candidates
