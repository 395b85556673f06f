"""The most recently published items."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates


@dataclass(frozen=True)
class NewestModel(RetrievalModel):
    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        return ScoredCandidates(queries.items.relative_publication_days[np.newaxis])


class Newest(Arm):
    """The items with the latest `published_at`, including those added since the last epoch."""

    model_type = NewestModel

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> NewestModel:
        return NewestModel()
