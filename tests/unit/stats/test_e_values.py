import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from armlane.stats.e_values import (
    BET_SIZES,
    HIT_BET_WEIGHTS,
    ArmSample,
    PairwiseTest,
    compute_log_e_values,
    get_bet_weights,
)
from armlane.stats.metrics import HIT_METRIC, METRICS
from armlane.stats.pairwise_sums import PairwiseSums
from tests.harness.statistics import make_statistics

user_counts = st.integers(1, 12)
user_rewards = st.lists(st.floats(0, 1), min_size=1, max_size=6)


def weigh_rewards(rewards, opponent_rewards):
    return np.array(rewards) * len(opponent_rewards) / max(len(rewards), len(opponent_rewards))


def make_sample(rewards, opponent_rewards):
    weighted_rewards = weigh_rewards(rewards, opponent_rewards)
    return ArmSample(
        reward_sums=weighted_rewards.sum(keepdims=True),
        reward_sum_squares=np.square(weighted_rewards).sum(keepdims=True),
    )


def make_test(arm_rewards, baseline_rewards):
    return PairwiseTest(
        arm=make_sample(arm_rewards, baseline_rewards),
        baseline=make_sample(baseline_rewards, arm_rewards),
        bet_weights=HIT_BET_WEIGHTS,
    )


def list_binomial_outcomes(user_count, hit_rate):
    """Return each possible sample with its probability."""
    return [
        (np.arange(user_count) < hit_count, probability)
        for hit_count, probability in enumerate(
            binom.pmf(range(user_count + 1), user_count, hit_rate)
        )
    ]


@given(user_counts, user_counts, st.floats(0.01, 0.5), st.floats(0.1, 2))
def test_expected_e_value_is_at_most_one_under_the_null_hypothesis(
    arm_user_count, baseline_user_count, hit_rate, ratio
):
    baseline_outcomes = list_binomial_outcomes(baseline_user_count, hit_rate)
    expectation = 0
    for arm, arm_probability in list_binomial_outcomes(arm_user_count, hit_rate * ratio):
        for baseline, baseline_probability in baseline_outcomes:
            log_e_value = make_test(arm, baseline).compute_log_e_value(ratio)
            expectation += arm_probability * baseline_probability * np.exp(log_e_value)
    assert expectation <= 1 + 1e-9


@given(user_rewards, user_rewards)
def test_sufficient_statistics_never_overstate_the_exact_wealth(arm_rewards, baseline_rewards):
    gains = np.prod(1 + np.outer(BET_SIZES, weigh_rewards(arm_rewards, baseline_rewards)), axis=1)
    losses = np.prod(1 - np.outer(BET_SIZES, weigh_rewards(baseline_rewards, arm_rewards)), axis=1)
    test = make_test(arm_rewards, baseline_rewards)
    assert test.compute_log_e_value() <= np.log(HIT_BET_WEIGHTS @ (gains * losses)) + 1e-9


def test_ratio_weights_each_epoch_by_the_users_of_its_smaller_arm():
    statistics = make_statistics([(100, 30), (300, 30)], [(200, 10), (200, 20)])
    expected_ratio = (100 * 0.3 + 200 * 0.05) / (100 * 0.1 + 200 * 0.1)
    test = PairwiseTest.from_statistics(statistics, arm=0, baseline=1)
    assert test.estimate_ratio() == pytest.approx(expected_ratio)


def test_changepoint_e_value_detects_an_arm_that_improves_late():
    worse_epochs = [[(1000, 50), (1000, 100)]] * 10
    statistics = make_statistics(*worse_epochs, [(1000, 300), (1000, 100)])
    test = PairwiseTest.from_statistics(statistics, arm=0, baseline=1)
    assert test.compute_log_e_value() < 0
    assert test.compute_changepoint_log_e_value() > np.log(1000)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_bet_weights_sum_to_one(metric):
    assert get_bet_weights(metric).sum() == pytest.approx(1)


def test_e_values_of_all_pairs_equal_those_of_each_pair():
    sums = PairwiseSums.from_statistics(make_statistics([(900, 90), (300, 50), (40, 1)]))
    log_e_values = compute_log_e_values(sums, HIT_METRIC)
    for pair in np.ndindex(3, 3):
        test = PairwiseTest.from_sums(sums, *pair, HIT_METRIC)
        assert log_e_values[pair] == pytest.approx(test.compute_log_e_value())
