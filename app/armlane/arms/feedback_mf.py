"""Matrix factorisation that also learns from items that were served and not hit.

A user's organic interactions say little about the items that the user never saw, whereas a served
item without a hit is a true negative. The two kinds of interaction therefore have different
weights. A user's prior is the average preference, which each response then updates.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import Field

from armlane.arms.als_solver import (
    AlsTerms,
    Factorisation,
    RidgeSolver,
    count_refit_sweeps,
    initialise_factors,
)
from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.common.array_types import FloatArray
from armlane.common.csr import CsrMatrix
from armlane.common.jit import ByteVector, FloatVector, IntVector, Out, jit, jit_inline
from armlane.data.events import HIT_GRADE
from armlane.data.interactions import SERVED_FLAG, InteractionMatrix, Signal
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates
from armlane.retrieval.embedding_index import EmbeddingIndex

MAX_REFIT_GROWTH = 2
"""Once the entry count has grown by this factor, a warm start takes the sweeps of a first fit."""
SERVED_HIT_OFFSET = 30
"""The organic interactions that each hit on a served item offsets in the unobserved weight.

Such a hit shows that the user's unobserved items include positives.
"""


class FeedbackWeighting(NamedTuple):
    """Converts interactions into the weights and targets of the regressions."""

    low_rating_target: float
    half_weight_count: float
    """The organic interactions at which a user's unobserved weight reaches 1/2."""
    served_weight: float
    """The weight of a served item. See `_estimate_response_rate`."""

    def build_terms(self, interactions: InteractionMatrix) -> AlsTerms:
        """Return the terms with one row for each user."""
        entries = interactions.entries
        terms = AlsTerms(
            indptr=interactions.indptr,
            indices=entries.item_indices,
            extra_weights=np.empty_like(entries.grades),
            weighted_targets=np.empty_like(entries.grades),
            unobserved_weights=np.empty(interactions.user_count, np.float32),
        )
        _compute_weights(
            self,
            terms.indptr,
            entries.grades,
            entries.signals,
            entries.flags,
            terms.extra_weights,
            terms.weighted_targets,
            terms.unobserved_weights,
        )
        return terms


@dataclass(frozen=True)
class FeedbackMfModel(RetrievalModel):
    user_factors: FloatArray
    """Only for the next warm start: a request computes its user's factors from current feedback."""
    user_solver: RidgeSolver
    optimistic_item_index: EmbeddingIndex
    """The item factors, with an exploration bonus added to the first."""
    weighting: FeedbackWeighting
    entry_count: int

    @property
    def item_factors(self) -> FloatArray:
        return self.user_solver.fixed_factors

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        return self.optimistic_item_index.search(
            self.compute_user_factors(queries), depth_multiplier, queries.filters.values()
        )

    def compute_user_factors(self, queries: QueryBatch) -> FloatArray:
        """Return an array of shape (queries, factors)."""
        interactions = queries.interactions.drop_items_from(len(self.item_factors))
        return self.user_solver.solve(self.weighting.build_terms(interactions))


class FeedbackMf(Arm):
    """Learns a user's preferences from misses as well as hits, starting with the first list."""

    model_type = FeedbackMfModel

    factors: int = Field(24, ge=1, le=512)
    user_regularisation: float = Field(3.0, gt=0)
    item_regularisation: float = Field(4.0, gt=0)
    low_rating: float = Field(0.35, ge=0, le=1)
    """The target of a view or a low rating (a hit's is 1): the user did choose the item."""
    half_history: float = Field(15.0, gt=0)
    """The organic interactions at which a user's unobserved items get half the weight of a miss."""
    exploration: float = Field(0.3, ge=0)
    """Standard errors added to an item's first factor, so that rarely seen items are explored."""
    sweeps: int = Field(10, ge=1, le=1000)
    refit_sweeps: int = Field(2, ge=1, le=1000)
    """The maximum sweeps from the previous epoch's factors."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> FeedbackMfModel:
        weighting = FeedbackWeighting(
            low_rating_target=self.low_rating,
            half_weight_count=self.half_history,
            served_weight=_estimate_response_rate(data.interactions),
        )
        user_terms = weighting.build_terms(data.interactions)
        item_terms = user_terms.transpose(data.item_count)
        # Hits are rare, so the mean of the targets approximates their variance.
        target_variance = _compute_mean_target(user_terms, data.item_count)

        entry_count = len(user_terms.indices)
        sweep_count = self.sweeps
        warm_start = None
        if isinstance(previous, FeedbackMfModel):
            warm_start = Factorisation(previous.user_factors, previous.item_factors)
            sweep_count = self._count_warm_sweeps(previous, entry_count)
        factors = initialise_factors(
            data.user_count, data.item_count, self.factors, warm_start, rng
        )
        for _ in range(sweep_count):
            item_precisions = self._run_sweep(factors, user_terms, item_terms, target_variance)

        standard_errors = np.sqrt(target_variance / item_precisions[:, 0])
        optimistic_factors = factors.item_factors.copy()
        optimistic_factors[:, 0] += self.exploration * standard_errors
        optimistic_index = EmbeddingIndex.from_vectors(optimistic_factors, factors.user_factors)
        return FeedbackMfModel(
            user_factors=factors.user_factors,
            user_solver=self._make_user_solver(factors.item_factors),
            optimistic_item_index=optimistic_index,
            weighting=weighting,
            entry_count=entry_count,
        )

    def _count_warm_sweeps(self, previous: FeedbackMfModel, entry_count: int) -> int:
        if entry_count >= MAX_REFIT_GROWTH * previous.entry_count:
            return self.sweeps
        return count_refit_sweeps(
            previous_size=previous.entry_count,
            current_size=entry_count,
            factor_count=self.factors,
            max_sweeps=self.refit_sweeps,
        )

    def _run_sweep(
        self,
        factors: Factorisation,
        user_terms: AlsTerms,
        item_terms: AlsTerms,
        target_variance: float,
    ) -> FloatArray:
        """Update `factors` in place, and return the item precisions, of shape (items, factors)."""
        user_factors, item_factors = factors
        user_precisions = self._make_user_solver(item_factors).refine(user_terms, user_factors)

        # A variational step: the uncertainty of an item's users is a penalty on the item.
        # Arrays of shape (users, factors) are large, so `out` reuses one buffer for all three.
        user_variances = np.divide(target_variance, user_precisions, out=user_precisions)
        extra_weights = CsrMatrix(
            item_terms.indptr, item_terms.indices, item_terms.extra_weights, len(user_factors)
        )
        unobserved_weights = user_terms.unobserved_weights
        penalties = extra_weights.to_scipy() @ user_variances + unobserved_weights @ user_variances

        weighted_factors = np.multiply(
            user_factors, unobserved_weights[:, np.newaxis], out=user_variances
        )
        item_solver = RidgeSolver(
            fixed_factors=user_factors,
            gram=user_factors.T @ weighted_factors,
            penalty=self.item_regularisation,
        )
        return item_solver.refine(item_terms, item_factors, extra_penalties=penalties)

    def _make_user_solver(self, item_factors: FloatArray) -> RidgeSolver:
        """A user's first factor has the prior 1, so an item's first is its score for new users."""
        return RidgeSolver.from_factors(
            item_factors, self.user_regularisation, first_factor_prior=1.0
        )


def _estimate_response_rate(interactions: InteractionMatrix) -> float:
    """Return the hits on served items, relative to what their organic popularity predicts.

    Where users click few of the items that they like, a miss is weak evidence by this factor.
    """
    was_served = interactions.was_served
    is_hit = interactions.is_hit
    organic_user_count = int(np.count_nonzero(interactions.count_by_user(~was_served)))
    organic_hit_counts = np.bincount(
        interactions.item_indices[is_hit & ~was_served], minlength=interactions.item_count
    )
    organic_hit_rates = organic_hit_counts / max(1, organic_user_count)
    expected_hit_count = organic_hit_rates[interactions.item_indices[was_served]].sum()
    served_hit_count = np.count_nonzero(is_hit & was_served)
    return min(1.0, float((served_hit_count + 1) / (expected_hit_count + 1)))


def _compute_mean_target(user_terms: AlsTerms, item_count: int) -> float:
    """Return the weighted mean over all pairs, including the unobserved ones."""
    total_weight = user_terms.unobserved_weights.sum(dtype=float) * item_count
    total_weight += user_terms.extra_weights.sum(dtype=float)
    return float(user_terms.weighted_targets.sum(dtype=float) / max(1.0, total_weight))


@jit
def _compute_weights(
    weighting: FeedbackWeighting,
    indptr: IntVector,
    grades: FloatVector,
    signals: ByteVector,
    flags: ByteVector,
    extra_weights: Out[FloatVector],
    weighted_targets: Out[FloatVector],
    unobserved_weights: Out[FloatVector],
) -> None:
    for user in range(len(unobserved_weights)):
        start = indptr[user]
        stop = indptr[user + 1]
        unobserved_weights[user] = _compute_unobserved_weight(
            grades[start:stop], flags[start:stop], weighting.half_weight_count
        )
        for entry in range(start, stop):
            is_hit = grades[entry] >= HIT_GRADE
            was_chosen = signals[entry] == Signal.RATED or signals[entry] == Signal.VIEWED
            target = max(is_hit, weighting.low_rating_target * was_chosen)
            if flags[entry] & SERVED_FLAG:
                # `served_weight` is not applied to the target. That scales the target up to
                # what a user who always responds would have given.
                extra_weights[entry] = weighting.served_weight - unobserved_weights[user]
                weighted_targets[entry] = target
            else:
                extra_weights[entry] = is_hit
                weighted_targets[entry] = target * (unobserved_weights[user] + is_hit)


@jit_inline
def _compute_unobserved_weight(
    grades: FloatVector, flags: ByteVector, half_weight_count: float
) -> float:
    """Return a weight that grows from 0 towards 1 with one user's organic interactions."""
    organic_count = 0
    served_hit_count = 0
    for entry in range(len(grades)):
        was_served = (flags[entry] & SERVED_FLAG) > 0
        organic_count += not was_served
        served_hit_count += was_served & (grades[entry] >= HIT_GRADE)
    offset_count = SERVED_HIT_OFFSET * served_hit_count
    return organic_count / (organic_count + half_weight_count + offset_count)
