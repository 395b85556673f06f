"""The default bandit, through the allocation of case 4."""

from dataclasses import replace

import pytest

from armlane.lifecycle.allocation import allocate
from armlane.lifecycle.count_blocks import CountBlock
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.stats.metrics import MetricStatistics, RevenueMetric
from tests.harness.statistics import make_counts

ARMS = ["mf", "ease", "random"]
MAX_SHARE = 0.96
"""What the floor of the other two arms leaves."""
FIRST_ARM_WINS = [(5000, 250), (5000, 150), (5000, 100)]
SWINGING_EPOCHS = [[(9000, 900), (500, 65), (500, 40)], [(500, 5), (9000, 117), (500, 4)]] * 8
"""The second arm is 30% better, but has most of its traffic while the base rate is low."""


def allocate_shares(counts, **arguments):
    return allocate(RoutingConfig(arms=ARMS), epoch=1000, counts=counts, **arguments).shares


def merge_epochs(counts, epochs):
    block = CountBlock.from_counts([row for row in counts if row.epoch in epochs])
    return block.to_routing_counts(epochs) + [row for row in counts if row.epoch not in epochs]


def test_split_is_even_without_data():
    assert allocate_shares([]) == pytest.approx(dict.fromkeys(ARMS, 1 / 3))


def test_bot_with_2000_requests_cannot_starve_the_best_arm():
    best_row, *other_rows = make_counts(ARMS, [(1001, 60), (1000, 35), (1000, 30)])
    row_with_bot = replace(best_row, impression_count=3000)
    shares = allocate_shares([row_with_bot, *other_rows])
    assert shares == allocate_shares([best_row, *other_rows])
    assert shares["mf"] > 0.6


def test_swings_in_the_base_rate_favour_no_arm():
    assert allocate_shares(make_counts(ARMS, *SWINGING_EPOCHS))["ease"] > 0.7


@pytest.mark.parametrize(
    "epoch",
    [[(5000, 150), (5000, 140), (0, 0)], [(5000, 150), (0, 0), (0, 0)]],
    ids=["beside two arms", "beside one arm"],
)
def test_new_arm_starts_on_a_trial_share(epoch):
    assert 0.05 < allocate_shares(make_counts(ARMS, *[epoch] * 5))["random"] < 0.12


def test_new_arm_leaves_its_trial_share_once_it_has_evidence():
    epochs = [[(5000, 150), (5000, 140), (0, 0)], [(5000, 150), (4000, 110), (1000, 90)]]
    assert allocate_shares(make_counts(ARMS, *epochs))["random"] > 0.7


def test_challengers_are_explored_until_the_verdict():
    shares = allocate_shares(make_counts(ARMS, [(5000, 250), (5000, 190), (5000, 50)]))
    assert shares["ease"] > 0.2
    assert shares["random"] == pytest.approx(0.02)


def test_winner_gets_the_traffic_after_the_verdict():
    shares = allocate_shares(make_counts(ARMS, *[FIRST_ARM_WINS] * 3))
    assert shares["mf"] == pytest.approx(MAX_SHARE)


def test_arm_at_the_floor_takes_over_after_it_becomes_the_best():
    second_arm_wins = [(14_400, 432), (300, 15), (300, 6)]
    epochs = [FIRST_ARM_WINS] * 20 + [second_arm_wins] * 40
    assert allocate_shares(make_counts(ARMS, *epochs))["ease"] > 0.7


def test_epochs_with_little_traffic_erase_no_evidence():
    epochs = [FIRST_ARM_WINS] * 3 + [[(2, 0), (1, 0), (1, 0)]] * 200
    assert allocate_shares(make_counts(ARMS, *epochs))["mf"] == pytest.approx(MAX_SHARE)


def test_pin_erases_no_evidence():
    epochs = [FIRST_ARM_WINS] * 3 + [[(0, 0), (10**6, 10**5), (0, 0)]] * 10
    assert allocate_shares(make_counts(ARMS, *epochs))["mf"] == pytest.approx(MAX_SHARE)


def test_merged_rows_favour_the_same_arm_as_their_epochs():
    counts = merge_epochs(make_counts(ARMS, *SWINGING_EPOCHS), range(1, 17))
    assert allocate_shares(counts)["ease"] > 0.7


def test_old_merged_rows_do_not_outweigh_recent_epochs():
    second_arm_wins = [(5000, 150), (5000, 250), (5000, 100)]
    counts = make_counts(ARMS, *[FIRST_ARM_WINS] * 32, *[second_arm_wins] * 8)
    assert allocate_shares(merge_epochs(counts, range(1, 33)))["ease"] > 0.7


def test_rounding_error_of_refunded_revenue_is_no_evidence():
    refunded = [
        replace(row, metrics={"revenue": MetricStatistics(100, error, -error)})
        for row, error in zip(
            make_counts(ARMS, [(100, 0)] * 3), (1e-17, -2e-17, 3e-17), strict=True
        )
    ]
    shares = allocate_shares(refunded, metric=RevenueMetric(cap=100))
    assert shares == pytest.approx(dict.fromkeys(ARMS, 1 / 3))
