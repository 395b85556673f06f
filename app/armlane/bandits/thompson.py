"""Thompson sampling, computed by integration.

The adaptive rule compares users within epochs, forgets at the rate at which evidence arrives, and
explores until the experiment has a verdict. The classic rule is the textbook's.
"""

from typing import Literal, override

import numpy as np
from pydantic import Field
from scipy.special import betainc, betaincinv, expit, log_ndtr, softmax

from armlane.bandits.base import Bandit, apply_floor
from armlane.common.array_types import BoolArray, FloatArray
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.numerics import safe_divide
from armlane.stats.relative_rates import RelativeRates, estimate_dispersion
from armlane.stats.sequential_test import SequentialTest

TRIAL_SHARE = 0.1
"""The maximum share of an untried arm, before the floor is applied."""
TRIAL_HIT_COUNT = 30
"""An arm's share can grow beyond TRIAL_SHARE as the hits expected of it approach this number."""
CLEAR_Z_SCORE = 5
"""An arm that trails by this much lately is not explored, even if its past keeps it unbeaten."""
CHALLENGER_SHARPNESS = 0.5
"""Below 1, it spreads the exploration beyond the second-best arm."""

QUANTILE_LEVELS = expit(np.linspace(-14, 14, 201))
"""Evenly spaced in log-odds, so that the integration grid resolves the tails."""


class Thompson(Bandit):
    """Each arm's share is the posterior probability that its hit rate is the highest."""

    rule: Literal["adaptive", "classic"] = "adaptive"
    """Adaptive: users, compared within epochs. Classic: Beta posteriors on pooled impressions."""
    discount: float = Field(1.0, gt=0, le=1)
    """The weight of an epoch's counts relative to the next epoch's; 1 disables discounting."""
    half_life_hits: float = Field(2000.0, gt=0)
    """Adaptive: an epoch's weight halves with every so many later hits."""
    exploration: float = Field(0.35, ge=0, le=1)
    """Adaptive: the least share of the challengers that the leader has not yet beaten."""
    prior_hits: float = Field(1.0, gt=0)
    prior_misses: float = Field(1.0, gt=0)
    """Classic: the parameters of the Beta prior."""
    floor: float = Field(0.02, ge=0, le=1)
    """The minimum share of an arm, which lets it recover. From 1/arms up, the split is even."""

    @override
    def allocate_shares(self, statistics: ArmStatistics) -> FloatArray:
        if self.rule == "classic":
            return apply_floor(self._compute_classic_shares(statistics), self.floor)
        rates = self._estimate_rates(statistics)
        return self._limit_shares(rates.compute_win_probabilities(), rates, statistics)

    @override
    def allocate_experiment_shares(
        self, statistics: ArmStatistics, test: SequentialTest
    ) -> FloatArray:
        """Top-two sampling (Russo, 2016) until `test` has decided each of the leader's pairs."""
        if self.rule == "classic":
            return self.allocate_shares(statistics)
        rates = self._estimate_rates(statistics)
        shares = rates.compute_win_probabilities()
        leader = int(shares.argmax())
        z_scores = rates.compute_z_scores(leader)
        is_challenger = test.find_undecided_opponents(leader) & (z_scores < CLEAR_Z_SCORE)
        missing_share = self.exploration - shares[is_challenger].sum()
        if is_challenger.any() and missing_share > 0:
            moved_share = min(missing_share, shares[leader] / 2)
            shares[leader] -= moved_share
            shares += moved_share * _weigh_challengers(z_scores, is_challenger)
        return self._limit_shares(shares, rates, statistics)

    @override
    def estimate_rewards(self, statistics: ArmStatistics) -> FloatArray:
        if self.rule == "classic":
            return super().estimate_rewards(statistics)
        rates = self._estimate_rates(statistics)
        return rates.mean_reward * safe_divide(rates.observed_hits, rates.expected_hits)

    def _compute_classic_shares(self, statistics: ArmStatistics) -> FloatArray:
        hits = statistics.sum_discounted(statistics.trial_rewards, self.discount)
        misses = statistics.sum_discounted(statistics.trial_counts, self.discount) - hits
        return compute_win_probabilities(self.prior_hits + hits, self.prior_misses + misses)

    def _estimate_rates(self, statistics: ArmStatistics) -> RelativeRates:
        """Only an epoch that compares arms ages the earlier ones, so a pin erases nothing."""
        is_comparison = _find_comparisons(statistics)
        dispersion = estimate_dispersion(statistics)
        hits = is_comparison * statistics.reward_sums.sum(axis=1) / dispersion
        # A row's age is measured at its middle, because it can sum many epochs.
        ages = hits.sum() - hits.cumsum() + hits / 2
        weights = is_comparison * 0.5 ** ((ages - ages[-1:]) / self.half_life_hits)
        if self.discount < 1:
            weights *= statistics.get_discount_weights(self.discount)
        return RelativeRates.from_statistics(statistics, row_weights=weights, dispersion=dispersion)

    def _limit_shares(
        self, shares: FloatArray, rates: RelativeRates, statistics: ArmStatistics
    ) -> FloatArray:
        # An arm that has served alone is not new, although it has been compared with no other.
        solo_rewards = ~_find_comparisons(statistics) @ statistics.reward_sums
        hit_counts = rates.expected_hits + solo_rewards / estimate_dispersion(statistics)
        return apply_floor(_cap_trial_shares(shares, hit_counts), self.floor)


def _find_comparisons(statistics: ArmStatistics) -> BoolArray:
    """Return, by row, whether several arms had users."""
    return np.asarray((statistics.user_counts > 0).sum(axis=1) > 1)


def _cap_trial_shares(shares: FloatArray, hit_counts: FloatArray) -> FloatArray:
    """Cap the arms whose `hit_counts` are low, and give the excess to the tried arms."""
    trial_hit_count = min(TRIAL_HIT_COUNT, float(hit_counts.max()))
    if trial_hit_count <= 0:
        return shares
    caps = TRIAL_SHARE + (hit_counts / trial_hit_count) ** 2
    excess = (shares - caps).clip(min=0).sum()
    # The constant keeps the sum positive when no tried arm has a chance of being the best.
    tried_weights = (caps >= 1) * (shares + 1e-12)
    return np.asarray(np.minimum(shares, caps) + excess * tried_weights / tried_weights.sum())


def _weigh_challengers(z_scores: FloatArray, is_challenger: BoolArray) -> FloatArray:
    log_weights = CHALLENGER_SHARPNESS * log_ndtr(-z_scores)
    return softmax(np.where(is_challenger, log_weights, -np.inf))


def compute_win_probabilities(alphas: FloatArray, betas: FloatArray) -> FloatArray:
    """Return the probability that each Beta(alpha, beta) variable is the highest, shape (arms,).

    That is ∫ Π_{j≠i} F_j dF_i, integrated on the union of all arms' quantiles. Unlike sampling,
    integration gives equal arms equal shares, and the same counts the same plan.
    """
    quantiles = betaincinv(alphas[:, None], betas[:, None], QUANTILE_LEVELS)
    grid = np.union1d(quantiles, [0, 1])
    cdfs = betainc(alphas[:, None], betas[:, None], grid)
    interval_masses = np.diff(cdfs).clip(min=0)
    midpoint_cdfs = (cdfs[:, 1:] + cdfs[:, :-1]) / 2
    opponent_cdfs = [
        np.delete(midpoint_cdfs, arm, axis=0).prod(axis=0) for arm in range(len(alphas))
    ]
    integrals = (interval_masses * opponent_cdfs).sum(axis=1)
    probabilities: FloatArray = integrals / integrals.sum()
    return probabilities
