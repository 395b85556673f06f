import numpy as np
import pytest

from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.lift import Lift
from armlane.stats.sequential_test import SequentialTest
from tests.harness.statistics import make_segment_counts, make_statistics


def create_test(statistics, contenders=None):
    return SequentialTest(
        statistics=statistics,
        contenders=contenders or list(range(statistics.arm_count)),
        significance=0.05,
        margin=0.05,
    )


def decide_verdict(*epochs):
    return create_test(make_statistics(*epochs)).decide_verdict()


def test_shifting_shares_do_not_separate_identical_arms():
    """Pooled over both epochs, the hit rates would be 9.2% and 2.8%."""
    test = create_test(make_statistics([(9000, 900), (1000, 100)], [(1000, 20), (9000, 180)]))
    lift = test.estimate_lift(arm=1, control=0)
    assert test.decide_verdict().status == "undecided"
    assert test.estimate_mean_rewards() == pytest.approx([0.06, 0.06])
    assert lift.estimate == pytest.approx(0)
    assert lift.low < 0 < lift.high


def test_arm_that_beats_all_others_wins():
    assert decide_verdict([(9000, 450), (9000, 900), (9000, 460)]) == ("winner", [1])


def test_verdict_is_undecided_while_two_arms_are_unbeaten():
    assert decide_verdict([(9000, 450), (9000, 900), (9000, 890)]) == ("undecided", [1, 2])


def test_best_arms_within_the_margin_are_equivalent():
    results = [(10**6, 50_000), (10**6, 40_000), (10**6, 50_100)]
    assert decide_verdict(results) == ("equivalent", [0, 2])


def test_winner_must_beat_each_arm_directly():
    """Arm 0 beats arm 1, which beats arm 2, but arms 0 and 2 never ran together."""
    first_epoch = [(9000, 900), (9000, 450), (0, 0)]
    second_epoch = [(0, 0), (9000, 450), (9000, 200)]
    assert decide_verdict(first_epoch, second_epoch) == ("undecided", [0])


def test_single_arm_is_no_winner():
    assert decide_verdict([(9000, 900)]).status == "undecided"


def test_arm_that_has_left_does_not_affect_the_verdict():
    statistics = make_statistics([(9000, 450), (9000, 900), (9000, 2000)])
    assert create_test(statistics, contenders=[0, 1]).decide_verdict() == ("winner", [1])


def test_arms_that_never_ran_together_are_not_compared():
    test = create_test(make_statistics([(9000, 900), (0, 0)], [(0, 0), (9000, 90)]))
    assert test.decide_verdict().status == "undecided"
    assert test.estimate_lift(arm=1, control=0) == Lift(estimate=None, low=-1, high=None)


def test_forecast_approximates_the_users_that_bring_a_verdict():
    first_epoch = [(1000, 50), (1000, 60)]
    test = create_test(make_statistics(first_epoch))
    forecast = test.forecast_users_needed(np.array([0.5, 0.5]))

    def get_status_after(user_count):
        arm_user_count = user_count / 2
        results = [(arm_user_count, 0.05 * arm_user_count), (arm_user_count, 0.06 * arm_user_count)]
        return decide_verdict(first_epoch, results).status

    assert get_status_after(0.5 * forecast) == "undecided"
    assert get_status_after(1.2 * forecast) == "winner"


def test_there_is_no_forecast_if_one_arm_gets_all_traffic():
    test = create_test(make_statistics([(1000, 50), (1000, 60)]))
    assert test.forecast_users_needed(np.array([1.0, 0.0])) is None


def test_arms_are_compared_on_all_users_despite_unequal_segment_shares():
    """Arm a is slightly better where the split is even, and far worse where it rarely serves."""
    counts = [
        make_segment_counts("x", "a", share=0.5, user_count=50_000, hit_rate=0.12),
        make_segment_counts("x", "b", share=0.5, user_count=50_000, hit_rate=0.1),
        make_segment_counts("y", "a", share=0.02, user_count=2000, hit_rate=0.05),
        make_segment_counts("y", "b", share=0.98, user_count=98_000, hit_rate=0.15),
    ]
    test = create_test(ArmStatistics.from_counts(counts, ["a", "b"]))
    assert test.decide_verdict() == ("winner", [1])
    assert test.estimate_mean_rewards() == pytest.approx([0.085, 0.125])
