import numpy as np
import pytest

from armlane.stats.arm_statistics import ArmStatistics, SegmentStatistics
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import MetricStatistics, ValueMetric
from tests.harness.statistics import make_segment_counts, make_statistics

COUNTS = ArmCounts(
    epoch=1,
    arm="mf",
    share=1,
    impression_count=30,
    hit_count=6,
    metrics={
        "hit": MetricStatistics(count=10, sum=4, sum_squares=4),
        "value": MetricStatistics(count=10, sum=1.5, sum_squares=0.75),
    },
)


def test_trials_of_the_hit_metric_are_impressions():
    statistics = ArmStatistics.from_counts([COUNTS], ["mf"])
    assert statistics.get_mean_rewards() == pytest.approx([6 / 30])
    assert statistics.user_counts.tolist() == [[10]]
    assert statistics.reward_sums.tolist() == [[4]]


def test_trials_of_the_value_metric_are_users():
    statistics = ArmStatistics.from_counts([COUNTS], ["mf"], ValueMetric(cap=100))
    assert statistics.get_mean_rewards() == pytest.approx([1.5 / 10])
    assert statistics.reward_sum_squares.tolist() == [[0.75]]


def test_epochs_without_traffic_are_omitted():
    assert make_statistics([(5, 1)], [(0, 0)], [(7, 2)]).epochs.tolist() == [1, 3]


def test_select_since_drops_earlier_epochs():
    statistics = make_statistics([(5, 1)], [(6, 0)], [(7, 2)]).select_since(2)
    assert statistics.trial_counts.tolist() == [[6], [7]]


def test_discount_weights_earlier_epochs_less():
    statistics = make_statistics([(10, 10)], [(10, 0)])
    assert statistics.get_mean_rewards(discount=0.5) == pytest.approx([5 / 15])


def test_mean_reward_without_trials_is_nan():
    assert np.isnan(make_statistics([(10, 1), (0, 0)]).get_mean_rewards()[1])


@pytest.fixture
def segment_statistics():
    counts = [
        make_segment_counts("d=early", "mf", share=1, user_count=100, hit_rate=0.1, epoch=1),
        make_segment_counts("d=late", "mf", share=1, user_count=60, hit_rate=0.1, epoch=2),
    ]
    return SegmentStatistics.from_counts(counts, ["mf"])


def test_selected_segment_has_a_row_for_every_epoch(segment_statistics):
    assert segment_statistics.select_segment("d=early").trial_counts.tolist() == [[100], [0]]


def test_segments_are_ranked_by_discounted_traffic(segment_statistics):
    assert segment_statistics.rank_segments(discount=1) == ["d=early", "d=late", ""]
    assert segment_statistics.rank_segments(discount=0.5) == ["d=late", "d=early", ""]
