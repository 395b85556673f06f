"""Case 1, from training data to shares."""

import numpy as np

from armlane.lifecycle.allocation import allocate
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.training.fitting import create_epoch_rng
from armlane.training.offline_evaluation import EvaluationConfig
from tests.harness.data import make_clustered_data


def count_held_out_hits(routing, data, is_similar=False):
    config = EvaluationConfig(fallback_kind="popularity", list_length=10, is_similar=is_similar)
    return {
        arm: config.count_held_out_hits(spec, data, create_epoch_rng(seed=0, epoch=1))
        for arm, spec in routing.get_all_specs().items()
    }


def test_personalised_arm_gets_all_traffic_on_clustered_data():
    routing = RoutingConfig(case=1, arms=["popularity", "user_knn"], offline_arms=["random"])
    hits = count_held_out_hits(routing, make_clustered_data())
    allocation = allocate(routing, epoch=1, held_out_hits=hits)
    assert allocation.shares == {"popularity": 0, "user_knn": 1, "random": 0}


def test_similar_placement_is_evaluated_from_an_anchor_item():
    routing = RoutingConfig(arms=["popularity", "item_knn"])
    hits = count_held_out_hits(routing, make_clustered_data(), is_similar=True)
    assert hits["item_knn"] > 5 * hits["popularity"] > 0


def test_held_out_hits_do_not_depend_on_user_indices(rng):
    data = make_clustered_data()
    # Index -1 adds a user without interactions.
    shuffled_data = data.select_users(rng.permutation(np.arange(-1, data.user_count)))
    routing = RoutingConfig(case=1)
    assert count_held_out_hits(routing, shuffled_data) == count_held_out_hits(routing, data)
