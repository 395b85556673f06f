"""Verdicts, lifts and confidence intervals that stay valid however often they are computed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Literal, NamedTuple

import numpy as np

from armlane.common.array_types import BoolArray, FloatArray
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.e_values import PairwiseTest, compute_log_e_values
from armlane.stats.lift import Lift
from armlane.stats.numerics import safe_divide
from armlane.stats.pairwise_sums import PairwiseSums

# Not a `type` statement, which would turn it into a named schema in the OpenAPI document.
Status = Literal["winner", "equivalent", "undecided"]

MIN_FORECAST_USERS = 100.0
MAX_FORECAST_USERS = 1e10
INITIAL_FORECAST_FRACTION = 1 / 16
"""The forecast's search starts at this fraction of the users so far."""
FORECAST_GROWTH = 1.5


class TestDecision(NamedTuple):
    status: Status
    unbeaten_arms: list[int]
    """The contenders that no other contender has significantly beaten."""

    @property
    def winner(self) -> int | None:
        return self.unbeaten_arms[0] if self.status == "winner" else None


@dataclass(frozen=True, kw_only=True)
class SequentialTest:
    """All pairwise comparisons of an experiment. Arms are column indices in `statistics`."""

    statistics: ArmStatistics
    past_sums: PairwiseSums | None = None
    """The evidence, if some rows of `statistics` sum several epochs."""
    contenders: list[int]
    """The arms that the verdict is about. The others have left the experiment."""
    significance: float
    margin: float
    """The relative difference below which arms are equivalent."""

    @cached_property
    def sums(self) -> PairwiseSums:
        return self.past_sums or PairwiseSums.from_statistics(self.statistics)

    @property
    def alpha(self) -> float:
        """The level of each test: a Bonferroni correction over all ordered pairs of arms."""
        arm_count = self.statistics.arm_count
        return self.significance / max(1, arm_count * (arm_count - 1))

    @property
    def log_threshold(self) -> float:
        """The log e-value at which a null hypothesis is rejected."""
        return float(-np.log(self.alpha))

    @cached_property
    def has_beaten(self) -> BoolArray:
        """Whether arm a earns significantly more than arm b, shape (a, b)."""
        return compute_log_e_values(self.sums, self.statistics.metric) >= self.log_threshold

    def decide_verdict(self) -> TestDecision:
        wins = [
            (arm, opponent)
            for arm, opponent in permutations(self.contenders, 2)
            if self.has_beaten[arm, opponent]
        ]
        beaten_arms = {loser for _, loser in wins}
        unbeaten_arms = [arm for arm in self.contenders if arm not in beaten_arms]
        beaten_directly = {loser for winner, loser in wins if winner in unbeaten_arms}

        status: Status
        if len(self.contenders) < 2 or beaten_directly != beaten_arms:
            status = "undecided"
        elif len(unbeaten_arms) == 1:
            status = "winner"
        elif self._are_equivalent(unbeaten_arms):
            status = "equivalent"
        else:
            status = "undecided"
        return TestDecision(status=status, unbeaten_arms=unbeaten_arms)

    def find_undecided_opponents(self, arm: int) -> BoolArray:
        """Return, by arm, whether neither it nor `arm` has beaten the other."""
        is_opponent = np.zeros(self.statistics.arm_count, bool)
        is_opponent[self.contenders] = True
        is_opponent[arm] = False
        is_undecided: BoolArray = is_opponent & ~self.has_beaten[arm] & ~self.has_beaten[:, arm]
        return is_undecided

    def estimate_lift(self, arm: int, control: int) -> Lift:
        test = self._create_pairwise_test(arm, control)
        ratio = test.estimate_ratio()
        inverse_lower_bound = test.swap_arms().find_lower_bound(self.alpha)
        return Lift(
            estimate=None if ratio is None else ratio - 1,
            low=test.find_lower_bound(self.alpha) - 1,
            high=1 / inverse_lower_bound - 1 if inverse_lower_bound else None,
        )

    def estimate_mean_rewards(self) -> FloatArray:
        """Return each arm's reward per user had it served all users, shape (arms,); NaN if unknown.

        The model: each epoch has a base rate, which each arm multiplies by its ratio to a
        reference arm. The reference is the arm with the highest total reward.
        """
        statistics = self.statistics
        reference_arm = int(statistics.reward_sums.sum(axis=0).argmax())
        tests = [
            self._create_pairwise_test(arm, reference_arm) for arm in range(statistics.arm_count)
        ]
        ratios = np.array([test.estimate_ratio() for test in tests], float)

        is_unknown = np.isnan(ratios)
        user_counts = np.where(is_unknown, 0, statistics.user_counts)
        reward_sums = np.where(is_unknown, 0, statistics.reward_sums)
        weighted_user_counts = user_counts @ np.nan_to_num(ratios)
        base_rates = safe_divide(reward_sums.sum(axis=1), weighted_user_counts, default=0)
        reference_reward = base_rates @ user_counts.sum(axis=1)
        mean_rewards: FloatArray = ratios * reference_reward / max(1, user_counts.sum())
        return mean_rewards

    def forecast_users_needed(self, shares: FloatArray) -> float | None:
        """Return roughly how many more users a verdict takes, at `shares` and the current rates.

        Returns None if no number below `MAX_FORECAST_USERS` is enough.
        """
        mean_rewards = np.nan_to_num(self.estimate_mean_rewards())
        if not mean_rewards.any():
            return None
        past_user_count = float(self.statistics.user_counts.sum())
        user_count = max(MIN_FORECAST_USERS, past_user_count * INITIAL_FORECAST_FRACTION)
        while user_count < MAX_FORECAST_USERS:
            future_test = self._append_expected_epoch(user_count * shares, mean_rewards)
            if future_test.decide_verdict().status != "undecided":
                return user_count
            user_count *= FORECAST_GROWTH
        return None

    def _create_pairwise_test(self, arm: int, baseline: int) -> PairwiseTest:
        return PairwiseTest.from_sums(self.sums, arm, baseline, self.statistics.metric)

    def _is_ratio_rejected(self, arm: int, baseline: int, ratio: float) -> bool:
        """Return whether `arm` earns significantly more than `ratio` times `baseline`."""
        test = self._create_pairwise_test(arm, baseline)
        return test.compute_log_e_value(ratio) >= self.log_threshold

    def _are_equivalent(self, arms: list[int]) -> bool:
        ratio = 1 / (1 + self.margin)
        return all(
            self._is_ratio_rejected(arm, baseline, ratio) for arm, baseline in permutations(arms, 2)
        )

    def _append_expected_epoch(
        self, user_counts: FloatArray, mean_rewards: FloatArray
    ) -> SequentialTest:
        """Only the sums are extended, because the verdict reads nothing else."""
        past = self.statistics
        reward_sums = user_counts * mean_rewards
        squares_per_reward = past.reward_sum_squares.sum() / (past.reward_sums.sum() or 1)
        reward_sum_squares = reward_sums * squares_per_reward
        future = replace(
            past,
            user_counts=user_counts[np.newaxis],
            reward_sums=reward_sums[np.newaxis],
            reward_sum_squares=reward_sum_squares[np.newaxis],
        )
        return replace(self, past_sums=self.sums + PairwiseSums.from_statistics(future))
