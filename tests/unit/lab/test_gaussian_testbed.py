from functools import cache
from statistics import fmean

from armlane.bandits.greedy import EpsilonGreedy
from armlane.bandits.ucb import Ucb
from armlane.lab.gaussian_testbed import measure_mean_reward


@cache
def measure_bandit(bandit_type, **settings):
    bandit = bandit_type(discount=1, **settings)
    return fmean(measure_mean_reward(bandit, step_count=200, seed=seed) for seed in range(25))


def test_small_epsilon_beats_large_epsilon():
    assert measure_bandit(EpsilonGreedy, epsilon=0.05) > measure_bandit(EpsilonGreedy, epsilon=0.6)


def test_tuned_ucb_beats_epsilon_greedy():
    assert measure_bandit(Ucb, c=0.7) > measure_bandit(EpsilonGreedy, epsilon=0)
    assert measure_bandit(Ucb, c=0.7) > measure_bandit(EpsilonGreedy, epsilon=0.05)


def test_tuned_ucb_beats_excessive_exploration():
    assert measure_bandit(Ucb, c=0.7) > measure_bandit(Ucb, c=6)
