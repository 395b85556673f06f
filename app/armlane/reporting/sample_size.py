"""How many users an even split needs, found by running the verdict's own test on expected data."""

from bisect import bisect_left
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
from scipy.special import ndtri

from armlane.lifecycle.count_summary import CountSummary
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import CONVERSION_METRIC, MetricStatistics, RewardMetric

POWER = 0.8
_USER_COUNTS_PER_ARM = np.geomspace(1, 1e10, 1000).tolist()


@dataclass(frozen=True, kw_only=True)
class PlannedTest:
    """One arm earns `lift` more than all others. Rewards are in [0, 1]."""

    mean_reward: float
    mean_squared_reward: float
    lift: float
    arm_count: int
    significance: float
    metric: RewardMetric = CONVERSION_METRIC

    def estimate_users_needed(self) -> int | None:
        """Return the users of all arms by which that arm wins with probability `POWER` or more.

        Returns None if no realistic number is enough.
        """
        index = bisect_left(_USER_COUNTS_PER_ARM, True, key=self._has_winner)
        if index == len(_USER_COUNTS_PER_ARM):
            return None
        return self.arm_count * ceil(_USER_COUNTS_PER_ARM[index])

    def _has_winner(self, users_per_arm: float) -> bool:
        """Test the lift that is exceeded against every other arm with probability `POWER`."""
        variance = self.mean_squared_reward * (2 + self.lift) - 2 * self.mean_reward**2
        relative_error = sqrt(max(0, variance) / users_per_arm) / self.mean_reward
        observed_lift = self.lift - ndtri(POWER ** (1 / (self.arm_count - 1))) * relative_error
        if observed_lift <= 0:
            return False
        arms = [str(index) for index in range(self.arm_count)]
        counts = [
            self._create_counts(arm, ceil(users_per_arm), observed_lift if arm == arms[0] else 0)
            for arm in arms
        ]
        test = CountSummary.from_counts(counts).create_test(
            arms, self.metric, contenders=arms[:2], significance=self.significance, margin=0
        )
        return test.decide_verdict().status == "winner"

    def _create_counts(self, arm: str, user_count: int, lift: float) -> ArmCounts:
        """The lift is in the number of users who earn a reward, not in its size."""
        scale = user_count * (1 + lift)
        statistics = MetricStatistics(
            count=user_count,
            sum=scale * self.mean_reward,
            sum_squares=scale * self.mean_squared_reward,
        )
        metrics = {self.metric.name: statistics}
        return ArmCounts(epoch=1, arm=arm, share=1 / self.arm_count, metrics=metrics)
