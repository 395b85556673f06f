from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from armlane.stats.sample_ratio import compute_sample_ratio_p_value
from tests.harness.statistics import make_statistics

SHIFTING_SHARES = make_statistics([(900, 0), (100, 0)], [(100, 0), (900, 0)])


def test_users_that_follow_each_epochs_shares_pass():
    assert compute_sample_ratio_p_value(SHIFTING_SHARES) == pytest.approx(1)


def test_arm_that_loses_users_fails():
    statistics = replace(SHIFTING_SHARES, user_counts=SHIFTING_SHARES.user_counts * [1, 0.7])
    assert compute_sample_ratio_p_value(statistics) < 0.001


def test_single_epoch_gives_pearsons_test():
    expected = make_statistics([(500, 0), (300, 0), (200, 0)])
    observed = replace(expected, user_counts=np.array([[470.0, 340, 190]]))
    expected_p_value = chisquare([470, 340, 190], [500, 300, 200]).pvalue
    assert compute_sample_ratio_p_value(observed) == pytest.approx(expected_p_value)


def test_tiny_sample_passes():
    statistics = replace(make_statistics([(4, 0), (4, 0)]), user_counts=np.array([[8.0, 0]]))
    assert compute_sample_ratio_p_value(statistics) == 1
