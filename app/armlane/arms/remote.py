"""A recommender behind an HTTP endpoint, which `serving/remote_client.py` calls."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from pydantic import Field, HttpUrl, field_validator

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates


@dataclass(frozen=True)
class RemoteModel(RetrievalModel):
    """Scores the reply by reciprocal rank, so that it is filtered and filled like any list."""

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        replies = {index: entry.remote_items for index, entry in queries.filters.items()}
        # One column of padding keeps the width above 0, which would mean every item.
        width = max(map(len, replies.values()), default=0) + 1
        candidates = ScoredCandidates.allocate(len(queries), width)
        for query_index, items in replies.items():
            candidates.item_indices[query_index, : len(items)] = items
            candidates.scores[query_index, : len(items)] = 1 / np.arange(1, len(items) + 1)
        return candidates


class Remote(Arm):
    """The items that an HTTP endpoint returns."""

    model_type = RemoteModel
    runs_offline = False

    url: HttpUrl
    timeout_seconds: float = Field(0.3, gt=0, le=30)
    """For the whole call."""
    pass_through: bool = False
    """Keep the reply's order and the items that the user already has, and add no new item."""

    @field_validator("url")
    @classmethod
    def _reject_credentials(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("The URL is stored and displayed, so it cannot hold a password")
        return url

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> RemoteModel:
        return RemoteModel()
