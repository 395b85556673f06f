import numpy as np
import pytest

from armlane.errors import InputError
from armlane.lifecycle.count_summary import CountSummary
from armlane.reporting.planning import ExperimentPlanner, PlanningQuery
from armlane.reporting.sample_size import PlannedTest
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import HIT_METRIC
from tests.harness.plans import make_epoch
from tests.harness.records import make_impression


@pytest.fixture
def estimate(settings, database, store_epoch):
    """Half a day has passed, in which 5 of 100 users hit."""
    impressions = [make_impression(str(number), user_id=str(number)) for number in range(100)]
    store_epoch(make_epoch(1), impressions, hit_ids="01234")
    planner = ExperimentPlanner(settings, database, lambda: 43_200)
    return lambda **fields: planner.estimate_duration(PlanningQuery(**fields), make_epoch(1))


def has_winner(user_count, hit_counts):
    arms = ["mf", "ease"]
    counts = [
        ArmCounts.from_user_hits(epoch=1, arm=arm, share=0.5, user_count=user_count, hit_count=hits)
        for arm, hits in zip(arms, hit_counts, strict=True)
    ]
    test = CountSummary.from_counts(counts).create_test(
        arms, HIT_METRIC, contenders=arms, significance=0.05, margin=0
    )
    return test.decide_verdict().status == "winner"


def test_planned_users_give_a_verdict_in_four_of_five_runs(rng):
    test = PlannedTest(
        mean_reward=0.03, mean_squared_reward=0.03, lift=0.2, arm_count=2, significance=0.05
    )
    user_count = test.estimate_users_needed() // 2
    runs = rng.binomial(user_count, [0.03, 0.036], (300, 2)).tolist()
    power = np.mean([has_winner(user_count, hit_counts) for hit_counts in runs])
    assert power == pytest.approx(0.8, abs=0.08)


def test_traffic_and_base_rate_are_measured_unless_given(estimate):
    measured = estimate(lift=0.2)
    assert (measured.users_per_day, measured.base_rate) == (200, 0.05)
    assert measured.days == measured.users / 200
    assert estimate(lift=0.2, users_per_day=400).days == measured.days / 2
    assert estimate(lift=0.2, base_rate=0.01).users > 4 * measured.users


@pytest.mark.parametrize(
    ("fields", "expected_field"),
    [
        ({"lift": 0.1, "reward": "conversion"}, "base_rate"),
        ({"lift": 0.1, "reward": "revenue", "base_rate": 0.1}, "base_rate"),
        ({"lift": 1e-9}, "lift"),
        ({"lift": 50}, "lift"),
    ],
)
def test_query_without_an_answer_names_its_cause(fields, expected_field, estimate):
    with pytest.raises(InputError) as error:
        estimate(**fields)
    assert error.value.field == expected_field
