"""Each arm's reward relative to the others', estimated within epochs.

The model is that of the log-rank test: every epoch has a base rate, which each arm multiplies by
its own factor. Daily swings in the base rate therefore favour no arm, whatever the shares were.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import digamma, ndtr, polygamma

from armlane.common.array_types import FloatArray
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.numerics import safe_divide

FITTING_ITERATION_COUNT = 6
PRIOR_HIT_COUNT = 1.0
MIN_DISPERSION = 1e-6
MIN_REWARD_SUM = 1e-9
"""A lower sum is the rounding error of purchases that were all refunded."""

_NORMAL_GRID = np.linspace(-6, 6, 97)
_NORMAL_WEIGHTS = np.exp(-(_NORMAL_GRID**2) / 2)


def estimate_dispersion(statistics: ArmStatistics) -> float:
    """Return the variance of a user's reward divided by its mean: about 1 for rare hits.

    Dividing a sum of rewards by it gives the number of hits that is equally informative.
    """
    reward_sum = statistics.reward_sums.sum()
    if reward_sum < MIN_REWARD_SUM:
        return 1.0
    mean_reward = reward_sum / (statistics.user_counts.sum() + 1)
    dispersion = statistics.reward_sum_squares.sum() / reward_sum - mean_reward
    return max(MIN_DISPERSION, float(dispersion))


@dataclass(frozen=True, kw_only=True)
class RelativeRates:
    """Gamma posteriors of the arms' factors. The arrays have the shape (arms,)."""

    observed_hits: FloatArray
    expected_hits: FloatArray
    """What an average arm would have got from the same users."""
    mean_reward: float
    """Per user, over all arms."""

    @classmethod
    def from_statistics(
        cls, statistics: ArmStatistics, *, row_weights: FloatArray, dispersion: float
    ) -> Self:
        """Fit the model by iterative proportional fitting."""
        user_counts = row_weights[:, np.newaxis] * statistics.user_counts
        observed_rewards = row_weights @ statistics.reward_sums
        observed_hits = observed_rewards / dispersion
        epoch_hits = row_weights * statistics.reward_sums.sum(axis=1) / dispersion
        factors = np.ones(statistics.arm_count)
        for _ in range(FITTING_ITERATION_COUNT):
            base_rates = safe_divide(epoch_hits, user_counts @ factors, default=0)
            expected_hits = base_rates @ user_counts
            factors = (observed_hits + PRIOR_HIT_COUNT) / (expected_hits + PRIOR_HIT_COUNT)
        return cls(
            observed_hits=observed_hits,
            expected_hits=expected_hits,
            mean_reward=float(observed_rewards.sum() / (user_counts.sum() or 1)),
        )

    @cached_property
    def log_means(self) -> FloatArray:
        """The posterior mean of each factor's logarithm."""
        shapes = self.observed_hits + PRIOR_HIT_COUNT
        return np.asarray(digamma(shapes) - np.log(self.expected_hits + PRIOR_HIT_COUNT))

    @cached_property
    def log_variances(self) -> FloatArray:
        return np.asarray(polygamma(1, self.observed_hits + PRIOR_HIT_COUNT))

    def compute_win_probabilities(self) -> FloatArray:
        """Return the probability that each factor is the highest, taking logarithms as normal."""
        means = self.log_means[:, np.newaxis]
        deviations = np.sqrt(self.log_variances)[:, np.newaxis]
        values = means + deviations * _NORMAL_GRID
        # Axes: the arm that takes the value, its opponent, and the grid.
        chances_below = ndtr((values[:, np.newaxis] - means) / deviations)
        chances_below[np.diag_indices(len(means))] = 1
        integrals = chances_below.prod(axis=1) @ _NORMAL_WEIGHTS
        return np.asarray(integrals / integrals.sum())

    def compute_z_scores(self, arm: int) -> FloatArray:
        """Return by how many standard deviations `arm` leads each arm."""
        means = self.log_means
        variances = self.log_variances
        return np.asarray((means[arm] - means) / np.sqrt(variances[arm] + variances))
