"""The items with the most recent events. The counts are live, so there is nothing to fit."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.common.array_types import FloatArray
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates

NOISE_COUNTS = np.array([[1.0], [1.0], [1.0], [1.0], [0.0]])
"""Subtracted from the decayed counts, so that one user's event is no trend."""


@dataclass(frozen=True)
class TrendModel(RetrievalModel):
    """Scores an item by a weighted mean of its fractions of all events, one for each half-life."""

    weights: tuple[float, ...] = (0.15, 0.25, 0.3, 0.2, 0.1)

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        trends = queries.items.trends
        narrow_items = queries.get_narrow_items()
        if narrow_items is not None and len(narrow_items):
            scores = self._score_counts(trends.get_counts(narrow_items), trends.totals)
            return ScoredCandidates(scores[np.newaxis], narrow_items[np.newaxis])
        if depth_multiplier > 1:
            counts = trends.get_counts(np.arange(trends.item_count))
            return ScoredCandidates(self._score_counts(counts, trends.totals)[np.newaxis])
        leaders = trends.get_leaders()
        max_other_score = self._score_counts(leaders.max_other_counts, trends.totals)
        return ScoredCandidates(
            scores=self._score_counts(leaders.counts, trends.totals)[np.newaxis],
            item_indices=leaders.item_indices[np.newaxis],
            # An item that ties with the last of a list must get its chance too.
            upper_bounds=np.nextafter(max_other_score, np.float32(np.inf)),
        )

    def _score_counts(self, counts: FloatArray, totals: FloatArray) -> FloatArray:
        fractions = np.maximum(counts - NOISE_COUNTS, 0) / totals
        return np.asarray(np.array(self.weights) @ fractions, np.float32)


class Trending(Arm):
    """The items that most users have hit or viewed recently."""

    model_type = TrendModel

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> TrendModel:
        return TrendModel()
