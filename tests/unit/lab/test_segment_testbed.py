import numpy as np
import pytest

from armlane.bandits import Bandits
from armlane.lab.segment_testbed import ROUTING_CONFIGS, SegmentTestbed
from armlane.lifecycle.routing_config import RoutingConfig

CONTEXTUAL_ROUTINGS = ["by segment", "linucb"]


@pytest.mark.parametrize("routing", CONTEXTUAL_ROUTINGS)
def test_contextual_routing_approaches_oracle_when_best_arm_differs_by_device(routing):
    testbed = SegmentTestbed(arm_order="by device")
    assert testbed.measure_oracle_fraction(ROUTING_CONFIGS[routing], seed=0) > 0.95


@pytest.mark.parametrize("routing", CONTEXTUAL_ROUTINGS)
def test_contextual_routing_costs_little_when_one_arm_is_best_everywhere(routing):
    testbed = SegmentTestbed(arm_order="same")
    plain_fraction = testbed.measure_oracle_fraction(ROUTING_CONFIGS["plain"], seed=0)
    contextual_fraction = testbed.measure_oracle_fraction(ROUTING_CONFIGS[routing], seed=0)
    assert contextual_fraction > 0.98 * plain_fraction


@pytest.mark.parametrize("bandit", Bandits.model_fields)
def test_every_arm_keeps_its_floor_in_every_segment(bandit, rng):
    config = RoutingConfig(bandit=bandit, segment_by=["device"])
    for traffic in SegmentTestbed(arm_order="by device", epoch_count=6).generate_traffic(
        config, rng
    ):
        assert traffic.shares.min() >= 0.02 - 1e-9
        assert traffic.shares.sum(axis=1) == pytest.approx(1)


def test_lift_intervals_hold_under_segmented_routing():
    testbed = SegmentTestbed(arm_order="by segment", epoch_count=6)
    assert not testbed.detect_interval_error(ROUTING_CONFIGS["by segment"], seed=0)


def test_off_policy_intervals_cover_true_value_while_shares_and_rates_drift():
    testbed = SegmentTestbed(arm_order="by device", users_per_epoch=1000, epoch_count=8, drift=0.3)
    config = ROUTING_CONFIGS["plain"]
    assert np.mean([testbed.check_off_policy_coverage(config, seed) for seed in range(30)]) >= 0.9
