"""An anytime-valid test of whether one arm earns more than another, by betting.

The unit of analysis is the unit of randomisation: a user, with one reward Y in [0, 1]. Suppose
that an epoch has n_a users on arm a and n_b on the baseline b, and let N = max(n_a, n_b). A bet of
size s against the null hypothesis μ_a ≤ θ·μ_b multiplies the wealth by

    1 + s·Y·n_b/N      for each user of a,
    1 − s·θ·Y·n_a/N    for each user of b.

Since 1 + x ≤ eˣ, the expected factor is at most exp(s·w·(μ_a − θ·μ_b)), with w = min(n_a, n_b).
Under the null hypothesis that is at most 1, whatever the base rate and the shares. So the wealth
is an e-value: by Ville's inequality, it ever reaches 1/α with probability at most α.

As in the rate ratio of Mantel and Haenszel, the arms are compared only within an epoch, and each
epoch is weighted by its information about the pair. The e-value is a mixture over bet sizes, so it
grows nearly as fast as the size that suits the observed lift and variance.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from armlane.common.array_types import FloatArray
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.metrics import MoneyMetric, RewardMetric
from armlane.stats.pairwise_sums import PairwiseSums

BET_SIZES = np.array([0.005, 0.01, 0.02, 0.035, 0.06, 0.09, 0.13, 0.19, 0.27, 0.38, 0.52, 0.8])
"""Under an even split, the best size is about half the lift, times ΣY/ΣY²."""
HIT_BET_WEIGHTS: FloatArray = np.array([1, 1, 2, 3, 4, 5, 5, 4, 4, 4, 2, 1]) / 36
MONEY_BET_WEIGHTS: FloatArray = np.array([1, 1, 1, 1, 2, 3, 3, 3, 3, 12, 16, 2]) / 48
"""Most amounts are far below their cap, so they need larger bets than rewards of 0 or 1."""

MIN_RATIO = 1e-4
BISECTION_STEP_COUNT = 20


@dataclass(frozen=True, kw_only=True)
class ArmSample:
    """One arm's sums of Z and Z², of equal shapes. Z is Y times the other arm's users over N."""

    reward_sums: FloatArray
    reward_sum_squares: FloatArray


@dataclass(frozen=True, kw_only=True)
class PairwiseTest:
    """An arm and a baseline, over the epochs in which both had users."""

    arm: ArmSample
    baseline: ArmSample
    bet_weights: FloatArray

    @classmethod
    def from_statistics(cls, statistics: ArmStatistics, arm: int, baseline: int) -> Self:
        has_users = statistics.user_counts > 0
        is_shared_epoch = has_users[:, arm] & has_users[:, baseline]
        larger_counts = statistics.user_counts[is_shared_epoch][:, [arm, baseline]].max(axis=1)

        def select_sample(column: int, opponent: int) -> ArmSample:
            weights = statistics.user_counts[is_shared_epoch, opponent] / larger_counts
            reward_sum_squares = statistics.reward_sum_squares[is_shared_epoch, column]
            return ArmSample(
                reward_sums=weights * statistics.reward_sums[is_shared_epoch, column],
                reward_sum_squares=weights**2 * reward_sum_squares,
            )

        return cls(
            arm=select_sample(arm, baseline),
            baseline=select_sample(baseline, arm),
            bet_weights=get_bet_weights(statistics.metric),
        )

    @classmethod
    def from_sums(cls, sums: PairwiseSums, arm: int, baseline: int, metric: RewardMetric) -> Self:
        """Return a test whose only row sums all epochs."""

        def select_sample(column: int, opponent: int) -> ArmSample:
            return ArmSample(
                reward_sums=sums.reward_sums[column, [opponent]],
                reward_sum_squares=sums.reward_sum_squares[column, [opponent]],
            )

        return cls(
            arm=select_sample(arm, baseline),
            baseline=select_sample(baseline, arm),
            bet_weights=get_bet_weights(metric),
        )

    def swap_arms(self) -> PairwiseTest:
        return replace(self, arm=self.baseline, baseline=self.arm)

    def estimate_ratio(self) -> float | None:
        """Return the estimate of θ, or None if the baseline has no reward."""
        arm_reward = float(self.arm.reward_sums.sum())
        baseline_reward = float(self.baseline.reward_sums.sum())
        return arm_reward / baseline_reward if baseline_reward else None

    def compute_log_e_value(self, ratio: float = 1.0) -> float:
        """Return the log e-value against "the arm earns at most `ratio` times the baseline"."""
        log_wealth = self._compute_log_factors(ratio).sum(axis=1)
        return float(_mix_bets(log_wealth, self.bet_weights))

    def compute_changepoint_log_e_value(self) -> float:
        """Return a log e-value for θ = 1 that also detects an arm that improves late.

        It mixes bets that start at every epoch. Epoch k has weight 1/(k·(k + 1)), which sums to
        at most 1.
        """
        log_factors = self._compute_log_factors(1.0)
        if not log_factors.size:
            return 0.0
        log_wealth_by_start = np.cumsum(log_factors[:, ::-1], axis=1)[:, ::-1]
        starts = np.arange(1, log_factors.shape[1] + 1)
        weights = self.bet_weights[:, None] / (starts * (starts + 1))
        return float(np.logaddexp.reduce((log_wealth_by_start + np.log(weights)).ravel()))

    def find_lower_bound(self, alpha: float) -> float:
        """Return the ratio below which every θ is rejected at level `alpha`; 0 if none is."""
        low = MIN_RATIO
        high = 1 / MIN_RATIO
        for _ in range(BISECTION_STEP_COUNT):
            middle = (low * high) ** 0.5
            if self.compute_log_e_value(middle) >= -np.log(alpha):
                low = middle
            else:
                high = middle
        return low if low > MIN_RATIO else 0.0

    def _compute_log_factors(self, ratio: float) -> FloatArray:
        """Return the log of the factor by which wealth changes, shape (bet sizes, epochs).

        Only ΣY and ΣY² are stored, so these are lower bounds.
        """
        # The bets are divided by max(1, θ), which keeps the baseline's factors positive.
        arm_bets = BET_SIZES[:, None] / max(1, ratio)
        baseline_bets = BET_SIZES[:, None] * min(1, ratio)
        return _bound_log_gain(self.arm, arm_bets) - _bound_log_loss(self.baseline, baseline_bets)


def get_bet_weights(metric: RewardMetric) -> FloatArray:
    """Return the mixture over `BET_SIZES`. It must not depend on the rewards that it bets on."""
    return MONEY_BET_WEIGHTS if isinstance(metric, MoneyMetric) else HIT_BET_WEIGHTS


def compute_log_e_values(sums: PairwiseSums, metric: RewardMetric) -> FloatArray:
    """Return the log e-values against "arm a earns at most as much as arm b", shape (a, b)."""
    arms = ArmSample(reward_sums=sums.reward_sums, reward_sum_squares=sums.reward_sum_squares)
    bets = BET_SIZES[:, None, None]
    log_wealth = _bound_log_gain(arms, bets) - _bound_log_loss(arms, bets).mT
    return _mix_bets(np.moveaxis(log_wealth, 0, -1), get_bet_weights(metric))


def _mix_bets(log_wealth: FloatArray, bet_weights: FloatArray) -> FloatArray:
    """Average the wealth over the last axis, which has one element for each of `BET_SIZES`."""
    return np.asarray(np.logaddexp.reduce(log_wealth + np.log(bet_weights), axis=-1))


def _bound_log_gain(sample: ArmSample, bets: FloatArray) -> FloatArray:
    """Return a lower bound on Σ log(1 + bet·Y), by Jensen's inequality."""
    weighted_means = np.divide(
        sample.reward_sum_squares,
        sample.reward_sums,
        out=np.ones_like(sample.reward_sums),
        where=sample.reward_sums * sample.reward_sum_squares > 0,
    )
    log_gains: FloatArray = sample.reward_sums / weighted_means * np.log1p(bets * weighted_means)
    return log_gains


def _bound_log_loss(sample: ArmSample, bets: FloatArray) -> FloatArray:
    """Return an upper bound on −Σ log(1 − bet·Y) (Fan, Grama and Liu, 2015)."""
    curvature = np.log1p(-bets) + bets
    log_losses: FloatArray = bets * sample.reward_sums - curvature * sample.reward_sum_squares
    return log_losses
