import numpy as np
import pytest

from armlane.bandits.thompson import Thompson, compute_win_probabilities
from tests.harness.statistics import make_statistics


@pytest.mark.parametrize(
    ("alphas", "betas"), [([2, 5, 3], [9, 9, 2]), ([500, 520, 1], [9500, 9480, 30])]
)
def test_win_probabilities_match_posterior_sampling(alphas, betas, rng):
    sample_count = 400_000
    winners = rng.beta(alphas, betas, (sample_count, 3)).argmax(axis=1)
    probabilities = compute_win_probabilities(np.array(alphas), np.array(betas))
    assert probabilities == pytest.approx(np.bincount(winners) / sample_count, abs=0.004)


def test_worst_arms_keep_the_floor():
    statistics = make_statistics([(10**5, 10**4), (10**5, 0), (10**5, 0)])
    assert Thompson(floor=0.05).allocate_shares(statistics) == pytest.approx([0.9, 0.05, 0.05])


def test_classic_discount_lets_an_idle_arm_recover():
    first_epoch = [(1000, 200), (1000, 100), (1000, 100)]
    idle_epochs = [[(1000, 200), (0, 0), (0, 0)]] * 60
    statistics = make_statistics(first_epoch, *idle_epochs)
    assert Thompson(rule="classic", floor=0, discount=1).allocate_shares(statistics)[1] < 0.001
    assert Thompson(rule="classic", floor=0, discount=0.9).allocate_shares(statistics)[1] > 0.2


@pytest.mark.parametrize("rule", ["adaptive", "classic"])
def test_discount_favours_the_latest_epoch(rule):
    statistics = make_statistics([(1000, 200), (1000, 100)], [(1000, 100), (1000, 150)])
    assert Thompson(rule=rule).allocate_shares(statistics).argmax() == 0
    assert Thompson(rule=rule, discount=0.1).allocate_shares(statistics).argmax() == 1
