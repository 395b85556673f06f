"""Matrix factorisation for implicit feedback, by ALS: Hu, Koren and Volinsky, ICDM 2008."""

from dataclasses import dataclass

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
from armlane.common.array_types import FloatArray, IntArray
from armlane.common.csr import CsrMatrix
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates
from armlane.retrieval.embedding_index import EmbeddingIndex

MAX_WARM_START_GROWTH = 1.25
"""Once the hit count has grown by this factor, the previous factors are too stale to refine."""
COSINE_SHRINKAGE_HITS = 20
"""As a similar item, an item with this many hits scores half of its cosine."""


@dataclass(frozen=True)
class MfModel(RetrievalModel):
    user_factors: FloatArray
    """Only for the next warm start: a request computes its user's factors from current hits."""
    user_solver: RidgeSolver
    item_index: EmbeddingIndex
    similar_item_index: EmbeddingIndex
    """The item factors at norm 1, or less for an item with few hits."""
    confidence: float
    is_graded: bool
    hit_count: int

    @property
    def item_factors(self) -> FloatArray:
        return self.user_solver.fixed_factors

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        if queries.anchor_items is None:
            index = self.item_index
            query_vectors = self._compute_user_factors(queries)
        else:
            index = self.similar_item_index
            query_vectors = self._get_anchor_factors(queries.anchor_items)
        return index.search(query_vectors, depth_multiplier, queries.filters.values())

    def _compute_user_factors(self, queries: QueryBatch) -> FloatArray:
        hits = queries.interactions.get_positive_matrix(
            is_graded=self.is_graded, item_count=len(self.item_factors)
        )
        return self.user_solver.solve(_build_terms(hits, self.confidence))

    def _get_anchor_factors(self, anchor_items: IntArray) -> FloatArray:
        """An anchor that the model does not cover gets the zero vector."""
        is_known = (anchor_items >= 0) & (anchor_items < len(self.item_factors))
        return self.item_factors[anchor_items * is_known] * is_known[:, np.newaxis]


class MatrixFactorisation(Arm):
    """Users and items as low-dimensional vectors whose inner product predicts a hit."""

    model_type = MfModel

    factors: int = Field(16, ge=1, le=512)
    regularisation: float = Field(10.0, gt=0)
    confidence: float = Field(1.0, ge=0)
    """A hit has the weight 1 + confidence, and every other pair has the weight 1."""
    graded: bool = False
    """Multiply the confidence by the hit's grade."""
    sweeps: int = Field(15, ge=1, le=1000)
    refit_sweeps: int = Field(2, ge=0, le=1000)
    """The maximum sweeps from the previous epoch's factors; 0 disables the warm start."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> MfModel:
        hits = data.interactions.get_positive_matrix(is_graded=self.graded)
        return self._factorise(hits, previous, rng)

    def _factorise(self, hits: CsrMatrix, previous: Model | None, rng: Generator) -> MfModel:
        hit_count = len(hits.data)
        sweep_count = self.sweeps
        warm_start = None
        if isinstance(previous, MfModel) and self._can_warm_start(previous, hit_count):
            warm_start = Factorisation(previous.user_factors, previous.item_factors)
            sweep_count = count_refit_sweeps(
                previous_size=previous.hit_count,
                current_size=hit_count,
                factor_count=self.factors,
                max_sweeps=self.refit_sweeps,
            )
        user_factors, item_factors = initialise_factors(
            hits.row_count, hits.column_count, self.factors, warm_start, rng
        )

        user_terms = _build_terms(hits, self.confidence)
        item_terms = _build_terms(hits.transpose(), self.confidence)
        for _ in range(sweep_count):
            self._make_solver(item_factors).refine(user_terms, user_factors)
            self._make_solver(user_factors).refine(item_terms, item_factors)

        # On its principal axes the Gram matrix is diagonal, so later solves take fewer steps.
        principal_axes = np.linalg.eigh(item_factors.T @ item_factors).eigenvectors
        user_factors = user_factors @ principal_axes
        item_factors = item_factors @ principal_axes
        directions = _normalise_with_shrinkage(item_factors, np.diff(item_terms.indptr))
        return MfModel(
            user_factors=user_factors,
            user_solver=self._make_solver(item_factors),
            item_index=EmbeddingIndex.from_vectors(item_factors, user_factors),
            similar_item_index=EmbeddingIndex.from_vectors(directions, item_factors),
            confidence=self.confidence,
            is_graded=self.graded,
            hit_count=hit_count,
        )

    def _can_warm_start(self, previous: MfModel, hit_count: int) -> bool:
        return self.refit_sweeps > 0 and hit_count < MAX_WARM_START_GROWTH * previous.hit_count

    def _make_solver(self, fixed_factors: FloatArray) -> RidgeSolver:
        return RidgeSolver.from_factors(fixed_factors, self.regularisation)


def _build_terms(hits: CsrMatrix, confidence: float) -> AlsTerms:
    extra_weights = confidence * hits.data
    return AlsTerms(
        indptr=hits.indptr,
        indices=hits.indices,
        extra_weights=extra_weights,
        weighted_targets=1 + extra_weights,
        unobserved_weights=np.ones(hits.row_count, np.float32),
    )


def _normalise_with_shrinkage(item_factors: FloatArray, hit_counts: IntArray) -> FloatArray:
    """Return unit vectors, shortened for the items whose few hits make their factors unreliable."""
    reliabilities = hit_counts / (hit_counts + COSINE_SHRINKAGE_HITS)
    scales = reliabilities / np.linalg.norm(item_factors, axis=1).clip(min=1e-9)
    return np.asarray(item_factors * scales[:, np.newaxis], np.float32)
