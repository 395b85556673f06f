"""Off-policy evaluation: the hit rate of another routing, from logged assignment probabilities."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from armlane.common.array_types import FloatArray, IntArray

REWARD_MODEL_DISCOUNT = 0.9
"""The weight of an epoch in the reward model, relative to the next epoch."""
PRIOR_USER_COUNT = 50
"""The strength with which the reward model shrinks each hit rate towards a coarser one."""


class Estimate(NamedTuple):
    """The fraction of users who would have hit, with its confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class LoggedFeedback:
    """One entry for each user in each epoch, ordered by epoch. Arrays have shape (entries,).

    The estimators take `target_shares`, the routing to evaluate, of shape (contexts, arms).
    """

    epochs: IntArray
    user_indices: IntArray
    context_indices: IntArray
    arm_indices: IntArray
    probabilities: FloatArray
    """The probability with which the user was assigned to the logged arm."""
    hits: FloatArray
    """1 if the user had a hit, otherwise 0."""

    def estimate_self_normalised(self, target_shares: FloatArray, confidence: float) -> Estimate:
        """Self-normalised importance sampling (Swaminathan and Joachims, NIPS 2015)."""
        weights = self._compute_importance_weights(target_shares)
        hit_rate = float(weights @ self.hits / weights.sum())
        errors = weights * (self.hits - hit_rate) / weights.sum()
        return self._build_estimate(hit_rate, errors, weights, confidence)

    def estimate_doubly_robust(self, target_shares: FloatArray, confidence: float) -> Estimate:
        """A reward model, corrected by its weighted residuals (Dudík, Langford and Li, ICML 2011).

        Each epoch's model is fitted on earlier epochs only, so it cannot bias the estimate.
        """
        weights = self._compute_importance_weights(target_shares)
        user_counts = np.zeros(target_shares.shape)
        hit_counts = np.zeros(target_shares.shape)
        terms = np.empty(len(weights))
        epoch_starts = np.flatnonzero(np.diff(self.epochs)) + 1
        for entries in np.split(np.arange(len(weights)), epoch_starts):
            contexts = self.context_indices[entries]
            arms = self.arm_indices[entries]
            hits = self.hits[entries]

            predictions = _predict_hit_rates(user_counts, hit_counts)
            target_predictions = (target_shares * predictions).sum(axis=1)
            residuals = hits - predictions[contexts, arms]
            terms[entries] = target_predictions[contexts] + weights[entries] * residuals

            user_counts *= REWARD_MODEL_DISCOUNT
            hit_counts *= REWARD_MODEL_DISCOUNT
            np.add.at(user_counts, (contexts, arms), 1)
            np.add.at(hit_counts, (contexts, arms), hits)
        hit_rate = float(terms.mean())
        errors = (terms - hit_rate) / len(terms)
        return self._build_estimate(hit_rate, errors, weights, confidence)

    def _compute_importance_weights(self, target_shares: FloatArray) -> FloatArray:
        return target_shares[self.context_indices, self.arm_indices] / self.probabilities

    def _build_estimate(
        self, hit_rate: float, errors: FloatArray, weights: FloatArray, confidence: float
    ) -> Estimate:
        """`errors` has each entry's contribution to the estimation error."""
        hit_rate = min(1.0, max(0.0, hit_rate))
        sample_size = float(weights.sum() ** 2 / (weights**2).sum())  # Kish's effective size
        # Errors are clustered by user, because one user's epochs are correlated.
        variance = float((np.bincount(self.user_indices, errors) ** 2).sum())
        if 0 < hit_rate < 1 and variance:
            sample_size = min(sample_size, hit_rate * (1 - hit_rate) / variance)
        return _compute_wilson_interval(hit_rate, sample_size, confidence)


def _predict_hit_rates(user_counts: FloatArray, hit_counts: FloatArray) -> FloatArray:
    """Shrink each (context, arm) rate towards its arm's, and each arm's towards the overall."""
    overall_rate = float(hit_counts.sum() / (user_counts.sum() + 1))
    arm_rates = _shrink_rates(user_counts.sum(axis=0), hit_counts.sum(axis=0), overall_rate)
    return _shrink_rates(user_counts, hit_counts, arm_rates)


def _shrink_rates(
    user_counts: FloatArray, hit_counts: FloatArray, prior_rates: FloatArray | float
) -> FloatArray:
    return (hit_counts + PRIOR_USER_COUNT * prior_rates) / (user_counts + PRIOR_USER_COUNT)


def _compute_wilson_interval(rate: float, sample_size: float, confidence: float) -> Estimate:
    """Unlike the Wald interval, Wilson's keeps its width when an arm has few hits or none."""
    z = float(ndtri((1 + confidence) / 2))
    centre = (sample_size * rate + z**2 / 2) / (sample_size + z**2)
    radius = z * (sample_size * rate * (1 - rate) + z**2 / 4) ** 0.5 / (sample_size + z**2)
    return Estimate(value=rate, low=max(0.0, centre - radius), high=min(1.0, centre + radius))
