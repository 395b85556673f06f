"""The greedy and epsilon-greedy policies."""

from typing import Literal, override

from pydantic import Field

from armlane.bandits.base import Bandit, allocate_to_best_arms, mix_with_uniform
from armlane.common.array_types import FloatArray
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.numerics import safe_divide


class Greedy(Bandit):
    """Gives all traffic to the arm with the highest hit rate."""

    average: Literal["requests", "epochs"] = "requests"
    """What an arm's hit rate is averaged over: its requests, or the epochs in which it served."""

    @override
    def allocate_shares(self, statistics: ArmStatistics) -> FloatArray:
        if self.average == "requests":
            return allocate_to_best_arms(statistics.get_mean_rewards(self.discount))
        return allocate_to_best_arms(self._average_over_epochs(statistics))

    def _average_over_epochs(self, statistics: ArmStatistics) -> FloatArray:
        epoch_rates = statistics.trial_rewards / statistics.trial_counts.clip(min=1)
        epoch_weights = statistics.trial_counts.clip(max=1)
        return safe_divide(
            statistics.sum_discounted(epoch_rates, self.discount),
            statistics.sum_discounted(epoch_weights, self.discount),
        )


class EpsilonGreedy(Greedy):
    """Greedy, except for a fraction of traffic that explores."""

    epsilon: float = Field(0.1, ge=0, le=1)
    """The fraction of traffic that is split evenly among all arms."""

    @override
    def allocate_shares(self, statistics: ArmStatistics) -> FloatArray:
        return mix_with_uniform(super().allocate_shares(statistics), self.epsilon)
