"""Thompson sampling over items, with one bandit for each cluster of users.

The counts are recomputed from the interactions at each fit, so they follow their users into new
clusters.
"""

import warnings
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import Field
from scipy.cluster.vq import kmeans2

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.arms.feedback_mf import FeedbackMf, FeedbackMfModel
from armlane.common.array_types import FloatArray, IntArray
from armlane.common.csr import CsrMatrix
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import FULL_DEPTH, ScoredCandidates

MAX_CLUSTERING_SAMPLE_SIZE = 20_000
"""The number of users from which the centroids are computed."""
MIN_PRIOR_RATE = 0.002
MIN_EXPLORED_USER_COUNT = 3
"""An item that this many users have seen is explored no further, unless it is a candidate."""


class _ClusterCounts(NamedTuple):
    """Weighted counts, of shape (clusters, items)."""

    hits: FloatArray
    misses: FloatArray


@dataclass(frozen=True)
class ClusterBanditModel(RetrievalModel):
    factor_model: FeedbackMfModel
    centroids: FloatArray
    """Shape (clusters, factors)."""
    candidate_items: IntArray
    """Shape (clusters, candidates), like `alphas` and `betas`, their Beta posteriors."""
    alphas: FloatArray
    betas: FloatArray
    unexplored_items: IntArray
    exploration_rate: float

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        clusters = _assign_clusters(self.factor_model.compute_user_factors(queries), self.centroids)
        # The last column is reserved for an unexplored item.
        candidates = ScoredCandidates.allocate(len(queries), self.candidate_items.shape[1] + 1)
        candidates.scores[:, :-1] = rng.beta(self.alphas[clusters], self.betas[clusters])
        candidates.item_indices[:, :-1] = self.candidate_items[clusters]
        self._insert_unexplored_items(candidates, rng)
        return candidates

    def _insert_unexplored_items(self, candidates: ScoredCandidates, rng: Generator) -> None:
        """Give an unexplored item the highest possible score in a random fraction of the rows."""
        is_exploring = rng.random(len(candidates.scores)) < self.exploration_rate
        if len(self.unexplored_items) == 0:
            return
        for query in np.flatnonzero(is_exploring):
            item = rng.choice(self.unexplored_items)
            existing_columns = np.flatnonzero(candidates.item_indices[query] == item)
            column = existing_columns[0] if len(existing_columns) else -1
            candidates.item_indices[query, column] = item
            candidates.scores[query, column] = 1


class ClusterBandit(Arm):
    """Learns from clicks which of its candidates to show to each cluster of users."""

    model_type = ClusterBanditModel

    clusters: int = Field(32, ge=1, le=256)
    candidates: int = Field(400, ge=1, le=10_000)
    """For each cluster."""
    source: Literal["collaborative", "popularity"] = "collaborative"
    """Whose scores set the prior of the candidates: the centroid's, or the average user's."""
    prior_weight: float = Field(200.0, gt=0)
    """The number of observations that the prior is worth."""
    exploration: float = Field(0.02, ge=0, le=1)
    """The fraction of lists that start with an item that almost no user has seen."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> ClusterBanditModel:
        warm_start = previous.factor_model if isinstance(previous, ClusterBanditModel) else None
        factor_model = FeedbackMf().fit(data, warm_start, rng)
        centroids = self._compute_centroids(factor_model.user_factors, rng)

        counts = _count_by_cluster(data, factor_model, centroids)
        prior_rates = self._predict_prior_rates(factor_model, centroids)
        alphas = counts.hits + self.prior_weight * prior_rates
        betas = counts.misses + self.prior_weight * (1 - prior_rates)
        miss_odds = np.where(data.is_visible, betas / alphas, np.inf)
        candidate_items = np.argsort(miss_odds, axis=1)[:, : self.candidates]

        user_counts = np.bincount(data.interactions.item_indices, minlength=data.item_count)
        is_unexplored = user_counts < MIN_EXPLORED_USER_COUNT
        return ClusterBanditModel(
            factor_model=factor_model,
            centroids=centroids,
            candidate_items=candidate_items,
            alphas=np.take_along_axis(alphas, candidate_items, axis=1),
            betas=np.take_along_axis(betas, candidate_items, axis=1),
            unexplored_items=np.flatnonzero(is_unexplored & data.is_visible),
            exploration_rate=self.exploration,
        )

    def _compute_centroids(self, user_factors: FloatArray, rng: Generator) -> FloatArray:
        sample = rng.permutation(user_factors)[:MAX_CLUSTERING_SAMPLE_SIZE]
        distinct_points = np.unique(sample.round(3), axis=0)
        if len(distinct_points) == 0:
            return _make_average_user(user_factors.shape[1])
        if len(distinct_points) <= self.clusters:
            return distinct_points
        # SciPy warns of an empty cluster, which is harmless here.
        with warnings.catch_warnings(action="ignore"):
            centroids, _ = kmeans2(distinct_points, self.clusters, minit="points", rng=rng)
        return np.asarray(centroids)

    def _predict_prior_rates(
        self, factor_model: FeedbackMfModel, centroids: FloatArray
    ) -> FloatArray:
        """Return hit rates of shape (clusters, items), or (1, items) if all clusters share them."""
        if self.source == "collaborative":
            user_factors = centroids
        else:
            user_factors = _make_average_user(centroids.shape[1])
        candidates = factor_model.optimistic_item_index.search(user_factors, FULL_DEPTH)
        scores = candidates.to_dense(len(user_factors), len(factor_model.item_factors))
        return scores.clip(MIN_PRIOR_RATE, 1 - MIN_PRIOR_RATE)


def _make_average_user(factor_count: int) -> FloatArray:
    """Return the prior of `FeedbackMf`, of shape (1, factors)."""
    return np.eye(1, factor_count, dtype=np.float32)


def _assign_clusters(user_factors: FloatArray, centroids: FloatArray) -> IntArray:
    """Return each user's nearest centroid c, which is the one that maximises u·c − |c|²/2."""
    proximities = user_factors @ centroids.T - (centroids**2).sum(axis=1) / 2
    clusters: IntArray = proximities.argmax(axis=1)
    return clusters


def _count_by_cluster(
    data: TrainingData, factor_model: FeedbackMfModel, centroids: FloatArray
) -> _ClusterCounts:
    """Sum the targets and weights of the factor model over the users of each cluster."""
    cluster_by_user = CsrMatrix(
        indptr=np.arange(data.user_count + 1),
        indices=_assign_clusters(factor_model.user_factors, centroids),
        data=np.ones(data.user_count, np.float32),
        column_count=len(centroids),
    )
    users_by_cluster = cluster_by_user.to_scipy().T
    terms = factor_model.weighting.build_terms(data.interactions)

    def sum_by_cluster(values: FloatArray) -> FloatArray:
        by_user = CsrMatrix(terms.indptr, terms.indices, values, data.item_count)
        return np.asarray((users_by_cluster @ by_user.to_scipy()).toarray())

    hits = sum_by_cluster(terms.weighted_targets)
    unobserved_trials = users_by_cluster @ terms.unobserved_weights
    trials = sum_by_cluster(terms.extra_weights) + unobserved_trials[:, np.newaxis]
    return _ClusterCounts(hits=hits, misses=(trials - hits).clip(min=0))
