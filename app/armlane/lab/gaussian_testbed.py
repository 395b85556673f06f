"""The ten-armed test bed of Sutton and Barto, Reinforcement Learning (2018), section 2.10."""

import numpy as np

from armlane.bandits import Bandit
from armlane.stats.arm_statistics import ArmStatistics

ARM_COUNT = 10
INITIAL_PULL_COUNT = 1e-9
"""As in the book, an untried arm's estimate is 0. With a count of 0 it would be tried first."""

# The statistics have two rows: the sum of all earlier pulls, and the latest pull.
_EARLIER = 0
_LATEST = 1


def measure_mean_reward(bandit: Bandit, step_count: int, seed: int) -> float:
    """Return the mean reward of `step_count` pulls. Arm means and noise are drawn from N(0, 1)."""
    rng = np.random.default_rng(seed)
    arm_means = rng.standard_normal(ARM_COUNT)
    uniform_draws = rng.random(step_count)
    noise_draws = rng.standard_normal(step_count)

    pull_counts = np.zeros((2, ARM_COUNT))
    pull_counts[_EARLIER] = INITIAL_PULL_COUNT
    rewards = np.zeros((2, ARM_COUNT))
    # It shares the two arrays, which the loop updates in place.
    statistics = ArmStatistics(
        epochs=np.arange(2),
        shares=pull_counts,
        trial_counts=pull_counts,
        trial_rewards=rewards,
        user_counts=pull_counts,
        reward_sums=rewards,
        reward_sum_squares=rewards,
    )
    for uniform_draw, noise in zip(uniform_draws, noise_draws, strict=True):
        shares = bandit.allocate_shares(statistics)
        arm = shares.cumsum()[:-1].searchsorted(uniform_draw, side="right")
        is_pulled = np.arange(ARM_COUNT) == arm
        pull_counts[_EARLIER] += pull_counts[_LATEST]
        pull_counts[_LATEST] = is_pulled
        rewards[_EARLIER] += rewards[_LATEST]
        rewards[_LATEST] = is_pulled * (arm_means[arm] + noise)
    return float(rewards.sum() / step_count)
