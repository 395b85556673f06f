"""A test bed of five arms in six contexts, whose true hit rates are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import BoolArray, FloatArray, IntArray
from armlane.lifecycle.allocation import Allocation, allocate
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.counts import ArmCounts
from armlane.stats.e_values import PairwiseTest
from armlane.stats.off_policy import LoggedFeedback
from armlane.stats.sequential_test import SequentialTest

type ArmOrder = Literal["same", "by device", "by segment"]

CONTEXTS = [
    f"country={country}&device={device}"
    for country in ("de", "fr", "uk")
    for device in ("desktop", "mobile")
]
# By context: a factor for each country times a factor for each device.
TRAFFIC_FRACTIONS = np.outer([0.5, 0.3, 0.2], [0.4, 0.6]).ravel()
BASE_RATES = np.outer([0.1, 0.12, 0.08], [1.2, 0.8]).ravel()

ARM_MULTIPLIERS = [1, 0.9, 0.8, 0.7, 0.6]
ARM_COUNT = len(ARM_MULTIPLIERS)
BEST_ARMS: dict[ArmOrder, list[int]] = {
    "same": [0, 0, 0, 0, 0, 0],
    "by device": [0, 3, 0, 3, 0, 3],
    "by segment": [0, 1, 2, 3, 4, 1],
}
"""By context. ARM_MULTIPLIERS is rotated so that this arm has the highest."""

ROUTING_CONFIGS = {
    "plain": RoutingConfig(),
    "by segment": RoutingConfig(segment_by=["country", "device"]),
    "linucb": RoutingConfig(bandit="linucb"),
}
CONFIDENCE = 0.95


class EpochTraffic(NamedTuple):
    """Arrays of shape (contexts, arms)."""

    shares: FloatArray
    user_counts: IntArray
    hit_counts: IntArray

    def to_counts(self, epoch: int, arms: list[str], segments: list[str]) -> list[ArmCounts]:
        """Sum the contexts of each segment. `segments` names the segment of each context."""
        counts = []
        for segment in dict.fromkeys(segments):
            contexts = np.flatnonzero(np.array(segments) == segment)
            for arm_index, arm in enumerate(arms):
                row = ArmCounts.from_user_hits(
                    epoch=epoch,
                    arm=arm,
                    segment=segment,
                    share=float(self.shares[contexts[0], arm_index]),
                    user_count=int(self.user_counts[contexts, arm_index].sum()),
                    hit_count=int(self.hit_counts[contexts, arm_index].sum()),
                )
                counts.append(row)
        return counts


@dataclass(frozen=True, kw_only=True)
class SegmentTestbed:
    arm_order: ArmOrder = "same"
    users_per_epoch: int = 10_000
    epoch_count: int = 50
    drift: float = 1.0
    """The factor by which the base rates change over the whole run."""

    @property
    def hit_rates(self) -> FloatArray:
        """The true rates, of shape (epochs, contexts, arms)."""
        multipliers = np.array([np.roll(ARM_MULTIPLIERS, arm) for arm in BEST_ARMS[self.arm_order]])
        drift_factors = self.drift ** (np.arange(self.epoch_count) / self.epoch_count)
        rates: FloatArray = np.multiply.outer(drift_factors, BASE_RATES[:, None] * multipliers)
        return rates

    def generate_traffic(self, config: RoutingConfig, rng: Generator) -> Iterator[EpochTraffic]:
        """Yield each epoch's traffic, which `config` allocates from the earlier epochs' counts."""
        allocation: Allocation | None = None
        counts: list[ArmCounts] = []
        for epoch, hit_rates in enumerate(self.hit_rates, start=1):
            allocation = allocate(config, epoch=epoch, previous=allocation, counts=counts)
            segments = [allocation.get_segment(context) for context in CONTEXTS]
            shares = np.array([[*allocation.get_shares(name).values()] for name in segments])
            users_by_context = rng.multinomial(self.users_per_epoch, TRAFFIC_FRACTIONS)
            user_counts = rng.multinomial(users_by_context, shares)
            hit_counts = rng.binomial(user_counts, hit_rates)
            traffic = EpochTraffic(shares=shares, user_counts=user_counts, hit_counts=hit_counts)
            counts += traffic.to_counts(epoch, list(allocation.shares), segments)
            yield traffic

    def measure_oracle_fraction(self, config: RoutingConfig, seed: int) -> float:
        """Return the expected hits as a fraction of those of each context's best arm."""
        epochs = self.generate_traffic(config, np.random.default_rng(seed))
        user_counts = np.array([traffic.user_counts for traffic in epochs])
        expected_hits = (user_counts * self.hit_rates).sum()
        oracle_hits = (user_counts.sum(axis=2) * self.hit_rates.max(axis=2)).sum()
        return float(expected_hits / oracle_hits)

    def detect_interval_error(self, config: RoutingConfig, seed: int) -> bool:
        """Return whether, after any epoch, an interval excludes the true lift over all users."""
        true_rates = TRAFFIC_FRACTIONS @ self.hit_rates[0]
        counts: list[ArmCounts] = []
        for epoch, traffic in enumerate(self.generate_traffic(config, np.random.default_rng(seed))):
            counts += traffic.to_counts(epoch, config.arms, CONTEXTS)
            statistics = ArmStatistics.from_counts(counts, config.arms)
            if _rejects_true_ratio(statistics, true_rates, config.significance):
                return True
        return False

    def check_off_policy_coverage(self, config: RoutingConfig, seed: int) -> BoolArray:
        """Return whether each off-policy interval contains the true value, in shape (2, 3).

        The rows are the self-normalised and the doubly robust estimator. The columns are three
        target policies: the first arm, the last arm, and each context's best arm.
        """
        feedback = _expand_to_users(
            list(self.generate_traffic(config, np.random.default_rng(seed)))
        )
        rates_by_user = self.hit_rates[feedback.epochs, feedback.context_indices]
        policies = [[0] * len(CONTEXTS), [ARM_COUNT - 1] * len(CONTEXTS), BEST_ARMS[self.arm_order]]
        estimators = [feedback.estimate_self_normalised, feedback.estimate_doubly_robust]
        is_covered = np.zeros((len(estimators), len(policies)), bool)
        for column, arm_by_context in enumerate(policies):
            target_shares = np.eye(ARM_COUNT)[arm_by_context]
            shares_by_user = target_shares[feedback.context_indices]
            true_value = (rates_by_user * shares_by_user).sum(axis=1).mean()
            for row, estimator in enumerate(estimators):
                estimate = estimator(target_shares, CONFIDENCE)
                is_covered[row, column] = estimate.low <= true_value <= estimate.high
        return is_covered


def _rejects_true_ratio(
    statistics: ArmStatistics, true_rates: FloatArray, significance: float
) -> bool:
    log_threshold = SequentialTest(
        statistics=statistics, contenders=[], significance=significance, margin=0
    ).log_threshold
    for arm, baseline in permutations(range(ARM_COUNT), 2):
        test = PairwiseTest.from_statistics(statistics, arm, baseline)
        if test.compute_log_e_value(true_rates[arm] / true_rates[baseline]) >= log_threshold:
            return True
    return False


def _expand_to_users(epochs: list[EpochTraffic]) -> LoggedFeedback:
    """Return an entry for each user. A cell is one (epoch, context, arm), whose first users hit."""
    shares = np.array([traffic.shares for traffic in epochs])
    user_counts = np.array([traffic.user_counts for traffic in epochs])
    hit_counts = np.array([traffic.hit_counts for traffic in epochs])
    cells = np.repeat(np.arange(user_counts.size), user_counts.ravel())
    epoch_indices, context_indices, arm_indices = np.unravel_index(cells, user_counts.shape)
    user_indices = np.arange(len(cells))
    ranks_in_cell = user_indices - cells.searchsorted(cells)
    return LoggedFeedback(
        epochs=epoch_indices,
        user_indices=user_indices,
        context_indices=context_indices,
        arm_indices=arm_indices,
        probabilities=shares.ravel()[cells],
        hits=(ranks_in_cell < hit_counts.ravel()[cells]).astype(float),
    )
