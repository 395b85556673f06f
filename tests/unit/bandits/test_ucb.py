import numpy as np
import pytest

from armlane.bandits.ucb import Ucb
from tests.harness.statistics import make_statistics


def test_shares_match_allocating_requests_one_at_a_time():
    trial_counts = np.array([3000, 1500, 500])
    hit_counts = np.array([600, 280, 50])
    batch_size = trial_counts.sum()
    request_counts = np.zeros(3)
    for _ in range(batch_size):
        bonuses = np.sqrt(2 * np.log(2 * batch_size) / (trial_counts + request_counts))
        request_counts[(hit_counts / trial_counts + bonuses).argmax()] += 1

    statistics = make_statistics(list(zip(trial_counts, hit_counts, strict=True)))
    assert Ucb().allocate_shares(statistics) == pytest.approx(
        request_counts / batch_size, abs=0.002
    )


def test_zero_bonus_is_greedy():
    assert Ucb(c=0).allocate_shares(make_statistics([(1000, 501), (2, 1)])).tolist() == [1, 0]
