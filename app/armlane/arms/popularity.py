"""The most popular items."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.common.array_types import FloatArray
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates


@dataclass(frozen=True)
class StaticScoreModel(RetrievalModel):
    """The same scores for every query."""

    scores: FloatArray
    """Shape (items,)."""

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        return ScoredCandidates(np.asarray(self.scores[np.newaxis], np.float32))


class Popularity(Arm):
    """The items that most users have hit."""

    model_type = StaticScoreModel

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> StaticScoreModel:
        return StaticScoreModel(data.hits_by_item())
