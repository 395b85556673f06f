from statistics import fmean

import pytest

from armlane.lab.calibration import Scenario, run_experiment


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(floor=0.01, trend="rising"),
        Scenario(trend="rising", has_repeat_users=True, has_delayed_hits=True),
    ],
    ids=str,
)
def test_false_winners_are_rare_where_naive_test_finds_many(scenario):
    results = [run_experiment(scenario, seed) for seed in range(80)]
    assert fmean(result.sequential_winner is not None for result in results) <= 0.05
    assert fmean(result.naive_winner is not None for result in results) > 0.2


def test_lift_of_twenty_percent_is_usually_detected():
    results = [run_experiment(Scenario(floor=0.5, lift=0.2), seed) for seed in range(40)]
    assert fmean(result.sequential_winner == 1 for result in results) >= 0.85
