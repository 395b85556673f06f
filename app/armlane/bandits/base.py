"""The interface of a bandit, and the operations on shares that several bandits use."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field

from armlane.common.array_types import FloatArray
from armlane.common.frozen_model import FrozenModel
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.sequential_test import SequentialTest

TIE_TOLERANCE = 1e-9
"""The relative difference below which two mean rewards are tied."""


class Bandit(FrozenModel):
    """A deterministic function from past statistics to the next epoch's shares."""

    is_contextual: ClassVar[bool] = False
    """Whether the bandit segments by the whole context when `segment_by` is empty."""

    discount: float = Field(0.9, gt=0, le=1)
    """The weight of an epoch's counts relative to the next epoch's; 1 disables discounting."""

    @abstractmethod
    def allocate_shares(self, statistics: ArmStatistics) -> FloatArray:
        """Return shares of shape (arms,) that sum to 1. Ties, or no data, give an even split."""

    def allocate_experiment_shares(
        self, statistics: ArmStatistics, test: SequentialTest
    ) -> FloatArray:
        """Return the shares of all traffic. A bandit can explore so that `test` gets a verdict."""
        return self.allocate_shares(statistics)

    def estimate_rewards(self, statistics: ArmStatistics) -> FloatArray:
        """Return each arm's mean reward as the bandit sees it, or NaN for an untried arm."""
        return statistics.get_mean_rewards(self.discount)

    def allocate_segment_shares(
        self, statistics_by_segment: Mapping[str, ArmStatistics]
    ) -> dict[str, FloatArray]:
        """Return the shares of each segment. By default, segments are independent."""
        return {
            segment: self.allocate_shares(statistics)
            for segment, statistics in statistics_by_segment.items()
        }


def allocate_to_best_arms(mean_rewards: FloatArray) -> FloatArray:
    """Split all traffic among the best arms and the untried ones (NaN), which could be better."""
    is_untried = np.isnan(mean_rewards)
    best_reward = mean_rewards.max(initial=-np.inf, where=~is_untried)
    is_best = mean_rewards >= best_reward - TIE_TOLERANCE * abs(best_reward)
    is_selected = is_best | is_untried
    shares: FloatArray = is_selected / is_selected.sum()
    return shares


def mix_with_uniform(shares: FloatArray, fraction: float) -> FloatArray:
    """Split `fraction` of the traffic evenly, and the rest according to `shares`."""
    return (1 - fraction) * shares + fraction / len(shares)


def apply_floor(shares: FloatArray, floor: float) -> FloatArray:
    """Give every arm at least `floor`. From a `floor` of 1/arms up, the split is even."""
    return mix_with_uniform(shares, min(1, floor * len(shares)))
