"""Uniformly random items."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import MISSING_SCORE, ScoredCandidates

SAMPLE_SIZE = 256
MIN_CATALOGUE_TO_SAMPLE_RATIO = 16
"""Below this ratio, scoring every item is faster than sampling."""


@dataclass(frozen=True)
class RandomModel(RetrievalModel):
    item_count: int

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        """Score a random sample, whose top items are as random as those of the whole catalogue.

        The upper bound is therefore 0, which causes a retry only if a list is short.
        """
        sample_size = depth_multiplier * SAMPLE_SIZE
        if MIN_CATALOGUE_TO_SAMPLE_RATIO * sample_size >= self.item_count:
            return ScoredCandidates(rng.random((len(queries), self.item_count), np.float32))

        shape = (len(queries), sample_size)
        item_indices = np.sort(rng.integers(self.item_count, size=shape, dtype=np.int32))
        scores = rng.random(shape, np.float32)
        is_duplicate = item_indices[:, 1:] == item_indices[:, :-1]
        scores[:, 1:][is_duplicate] = MISSING_SCORE
        return ScoredCandidates(scores, item_indices, upper_bounds=np.zeros(1, np.float32))


class Random(Arm):
    """Any item, with equal probability: the baseline that every other arm should beat."""

    model_type = RandomModel

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> RandomModel:
        return RandomModel(data.item_count)
