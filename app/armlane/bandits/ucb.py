"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002), for a batch of requests at a time."""

from typing import override

import numpy as np
from pydantic import Field

from armlane.bandits.base import Bandit, allocate_to_best_arms
from armlane.common.array_types import FloatArray
from armlane.stats.arm_statistics import ArmStatistics

GRID_INTERVAL_COUNT = 64
GRID_REFINEMENT_COUNT = 6


class Ucb(Bandit):
    """Each request goes to the arm with the highest mean + c·√(ln t / N)."""

    c: float = Field(2**0.5, ge=0)
    """The weight of the exploration bonus; 0 is greedy."""

    @override
    def allocate_shares(self, statistics: ArmStatistics) -> FloatArray:
        mean_rewards = statistics.get_mean_rewards(self.discount)
        if not statistics.trial_counts.any() or not self.c:
            return allocate_to_best_arms(mean_rewards)
        trial_counts = statistics.sum_discounted(statistics.trial_counts, self.discount)
        batch_size = predict_batch_size(statistics)
        horizon = max(2.0, float(trial_counts.sum()) + batch_size)
        bonus_scale = self.c * np.sqrt(np.log(horizon))
        return allocate_batch(mean_rewards, trial_counts, batch_size, bonus_scale)


def predict_batch_size(statistics: ArmStatistics) -> float:
    """Assume that the next epoch has as many trials as the last one, and at least 1."""
    return max(1.0, float(statistics.trial_counts[-1:].sum()))


def allocate_batch(
    mean_rewards: FloatArray, trial_counts: FloatArray, batch_size: float, bonus_scale: float
) -> FloatArray:
    """Return the shares that result from giving each request of a batch to the highest bound.

    An arm's bound is mean + `bonus_scale`/√trials, and falls with each request that it gets. So
    all arms that get requests end at one level, as in water-filling. A grid search, refined
    repeatedly, finds that level, measured from the best mean. Arrays have shape (arms,).
    """
    gaps = np.nan_to_num(np.nanmax(mean_rewards) - mean_rewards)
    low = bonus_scale / np.sqrt(trial_counts.max() + batch_size)
    high = bonus_scale * np.sqrt(len(mean_rewards) / batch_size)
    grid_steps = np.arange(GRID_INTERVAL_COUNT + 1)
    for _ in range(GRID_REFINEMENT_COUNT):
        levels = low + (high - low) * grid_steps / GRID_INTERVAL_COUNT
        final_trial_counts = (bonus_scale / (levels[:, None] + gaps)) ** 2
        request_counts = np.maximum(final_trial_counts - trial_counts, 0)
        # Higher levels take fewer requests, so this is the last level that takes the whole batch.
        level_index = np.count_nonzero(request_counts[1:-1].sum(axis=1) >= batch_size)
        low = levels[level_index]
        high = levels[level_index + 1]
    shares: FloatArray = request_counts[level_index] / request_counts[level_index].sum()
    return shares
