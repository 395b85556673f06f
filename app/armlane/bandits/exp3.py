"""EXP3 (Auer, Cesa-Bianchi, Freund and Schapire, 2002)."""

from typing import override

from pydantic import Field
from scipy.special import softmax

from armlane.bandits.base import Bandit, mix_with_uniform
from armlane.common.array_types import FloatArray
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.numerics import safe_divide


class Exp3(Bandit):
    """Each hit multiplies its arm's weight by exp(γ / (share · arms))."""

    gamma: float = Field(0.1, gt=0, le=1)
    """The fraction of traffic that is split evenly, and the learning rate."""

    @override
    def allocate_shares(self, statistics: ArmStatistics) -> FloatArray:
        weighted_rewards = safe_divide(statistics.trial_rewards, statistics.shares, default=0)
        total_rewards = statistics.sum_discounted(weighted_rewards, self.discount)
        weights = softmax(self.gamma * total_rewards / statistics.arm_count)
        return mix_with_uniform(weights, self.gamma)
