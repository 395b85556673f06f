from typing import get_args

import pytest

from armlane.stats.metrics import (
    HIT_METRIC,
    MetricName,
    MetricStatistics,
    RevenueMetric,
    RewardEvent,
    ValueMetric,
    clip_reward,
    create_metrics,
)

CLICK = RewardEvent(type="click", value=None, is_hit=True)
DISMISSAL = RewardEvent(type="dismiss", value=9, is_hit=False)
HIGH_RATING = RewardEvent(type="rating", value=5, is_hit=True)


def make_purchase(value):
    return RewardEvent(type="purchase", value=value, is_hit=True)


@pytest.mark.parametrize(
    ("events", "expected_reward"),
    [([], 0), ([DISMISSAL], 0), ([CLICK], 1), ([CLICK, HIGH_RATING, DISMISSAL], 1)],
)
def test_hit_reward_is_one_after_any_hit(events, expected_reward):
    assert clip_reward(HIT_METRIC.score_events(events)) == expected_reward


@pytest.mark.parametrize(
    ("events", "expected_reward"),
    [
        ([make_purchase(20), make_purchase(30)], 0.5),
        ([make_purchase(80), make_purchase(80)], 1),
        ([make_purchase(20), make_purchase(-20)], 0.2),
        ([CLICK, HIGH_RATING, DISMISSAL], 0),
    ],
    ids=["sum", "capped", "negative value", "no amount of money"],
)
def test_value_reward_is_a_fraction_of_the_cap(events, expected_reward):
    total = ValueMetric(cap=100).score_events(events)
    assert clip_reward(total) == pytest.approx(expected_reward)


@pytest.mark.parametrize(
    ("cap", "amounts", "expected_revenue"),
    [
        (500, [100, -100], 0),
        (500, [100, -30], 70),
        (500, [-30], 0),
        (500, [900, -300], 500),
        (None, [900, -300], 600),
    ],
    ids=["full refund", "partial refund", "refund alone", "capped after refunds", "no cap"],
)
def test_revenue_is_purchases_less_refunds(cap, amounts, expected_revenue):
    metric = RevenueMetric(cap=cap)
    events = [
        make_purchase(amount) if amount > 0 else RewardEvent("refund", -amount, is_hit=False)
        for amount in amounts
    ]
    reward = metric.compute_reward(metric.score_events([*events, HIGH_RATING]))
    assert metric.unscale_reward(reward) == pytest.approx(expected_revenue)


def test_negative_total_is_clipped_to_zero():
    assert clip_reward(-0.3) == 0


@pytest.mark.parametrize(
    ("metric", "expected_text"), [(HIT_METRIC, "25.00%"), (ValueMetric(cap=8000), "2,000.00")]
)
def test_mean_is_formatted_in_the_unit_of_the_metric(metric, expected_text):
    assert metric.format_mean(metric.unscale_reward(0.25)) == expected_text


@pytest.mark.parametrize("goal", get_args(MetricName))
def test_goal_is_recorded_with_the_reported_metrics(goal):
    assert set(create_metrics(goal, value_cap=10)) == {goal, "hit", "conversion", "revenue"}


def test_reward_changes_add_up_to_the_statistics_of_the_final_rewards():
    statistics = MetricStatistics(count=3)
    statistics += MetricStatistics.from_reward_change(0, 0.25)
    statistics += MetricStatistics.from_reward_change(0.25, 0.5)
    statistics += MetricStatistics.from_reward_change(0, 1)
    assert statistics == MetricStatistics(count=3, sum=1.5, sum_squares=1.25)
