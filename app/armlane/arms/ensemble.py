"""The weighted fusion of other arms' scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, PositiveFloat, model_validator

from armlane.arms.base import Arm, CompositeModel, Model
from armlane.common.array_types import FloatArray
from armlane.common.jit import FloatMatrix, FloatVector, Out, jit, jit_inline
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import FULL_DEPTH, MISSING_SCORE, ScoredCandidates

RANK_OFFSET = 60
"""The constant k of reciprocal rank fusion: Cormack, Clarke and Büttcher, SIGIR 2009."""


@dataclass(frozen=True)
class EnsembleModel(CompositeModel):
    weights: list[float]
    """One for each member."""
    is_rank_fusion: bool

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        """Score the whole catalogue. A member adds nothing to an item that it cannot score."""
        interactions = queries.interactions
        shape = (len(queries), interactions.item_count)
        totals = np.full(shape, MISSING_SCORE)
        is_excluded = queries.get_excluded_mask()
        excluded_rows = interactions.user_indices[is_excluded]
        excluded_items = interactions.item_indices[is_excluded]

        for member, weight in zip(self.members, self.weights, strict=True):
            candidates = member.retrieve(queries, rng, FULL_DEPTH)
            scores = candidates.to_dense(len(queries), interactions.item_count)
            # Excluded items usually score highest, so they would distort the scale and the ranks.
            scores[excluded_rows, excluded_items] = MISSING_SCORE
            if self.is_rank_fusion:
                _add_weighted(_compute_reciprocal_ranks(scores), float(weight), totals)
            else:
                _add_min_max_scaled(scores, float(weight), totals)
        return ScoredCandidates(totals)


class Ensemble(Arm):
    """Several arms as one. It uses their fitted models, whether or not they also compete."""

    model_type = EnsembleModel

    of: list[str] = Field(["user_knn", "mf"], min_length=2, max_length=8)
    """The names of the members."""
    method: Literal["score_sum", "rank_fusion"] = "score_sum"
    """Sum the scores, scaled from 0 to 1 for each user, or sum the reciprocal ranks."""
    weights: list[PositiveFloat] = Field([])
    """One for each member. An empty list gives them equal weights."""

    @model_validator(mode="after")
    def _check_weight_count(self) -> Self:
        if len(self.weights) not in (0, len(self.of)):
            raise ValueError(
                f"weights={self.weights}; expected one for each of the {len(self.of)} members"
            )
        return self

    @property
    def member_names(self) -> Sequence[str]:
        return self.of

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> EnsembleModel:
        return EnsembleModel(
            weights=self.weights or [1.0] * len(self.of),
            is_rank_fusion=self.method == "rank_fusion",
        )


def _compute_reciprocal_ranks(scores: FloatArray) -> FloatArray:
    items_by_rank = np.argsort(-scores, axis=1)
    ranks = np.arange(1, scores.shape[1] + 1)
    reciprocal_ranks = np.empty_like(scores)
    np.put_along_axis(reciprocal_ranks, items_by_rank, 1 / (RANK_OFFSET + ranks), axis=1)
    return np.where(scores > MISSING_SCORE, reciprocal_ranks, MISSING_SCORE)


@jit
def _add_weighted(scores: FloatMatrix, weight: float, totals: Out[FloatMatrix]) -> None:
    for query in range(len(totals)):
        _add_row(scores[query], np.float32(0), np.float32(1), np.float32(weight), totals[query])


@jit
def _add_min_max_scaled(scores: FloatMatrix, weight: float, totals: Out[FloatMatrix]) -> None:
    for query in range(len(totals)):
        minimum = np.float32(np.inf)
        maximum = MISSING_SCORE
        for score in scores[query]:
            minimum = min(minimum, score if score > MISSING_SCORE else np.float32(np.inf))
            maximum = max(maximum, score)
        _add_row(scores[query], minimum, maximum, np.float32(weight), totals[query])


@jit_inline
def _add_row(
    scores: FloatVector, low: np.float32, high: np.float32, weight: np.float32, totals: FloatVector
) -> None:
    """Add `weight` times each score that is not missing, scaled so that `low` is 0 and `high` 1."""
    for item in range(len(scores)):
        scaled_score = (scores[item] - low) / (high - low) if high > low else np.float32(1)
        # The maximum turns a missing total into 0, and a select in place of a branch vectorises.
        new_total = max(totals[item], np.float32(0)) + weight * scaled_score
        totals[item] = new_total if scores[item] > MISSING_SCORE else totals[item]
