import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armlane.lifecycle.allocation import allocate
from armlane.lifecycle.placement_config import Experiment
from armlane.lifecycle.plan import OfflineEvaluationResults, TrainingResults, build_plan
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.stats.counts import ArmCounts
from tests.harness.plans import make_config
from tests.harness.statistics import make_counts

ARMS = ["popularity", "user_knn", "mf"]
USERS_PER_EPOCH = 1000


def simulate_allocations(routing, hit_rates_by_epoch, rng):
    """Return the initial allocation, and one more after each epoch of traffic."""
    allocations = [allocate(routing, epoch=1)]
    counts = []
    for epoch, hit_rates in enumerate(hit_rates_by_epoch, start=1):
        shares = allocations[-1].shares
        user_counts = rng.multinomial(USERS_PER_EPOCH, list(shares.values()))
        hit_counts = rng.binomial(user_counts, hit_rates)
        for arm, user_count, hit_count in zip(shares, user_counts, hit_counts, strict=True):
            row = ArmCounts.from_user_hits(
                epoch=epoch, arm=arm, share=shares[arm], user_count=user_count, hit_count=hit_count
            )
            counts.append(row)
        allocation = allocate(routing, epoch=epoch + 1, previous=allocations[-1], counts=counts)
        allocations.append(allocation)
    return allocations


def measure_false_promotion_rate(routing, run_count, rng):
    """All arms are equal, and their common hit rate drifts."""
    hit_rates = np.linspace([0.2] * 3, [0.02] * 3, 15)
    final_allocations = [
        simulate_allocations(routing, hit_rates, rng)[-1] for _ in range(run_count)
    ]
    return np.mean([allocation.incumbent_since > 1 for allocation in final_allocations])


def test_ab_test_splits_the_fraction_evenly_and_gives_the_rest_to_the_incumbent():
    allocation = allocate(RoutingConfig(arms=ARMS, case=2, traffic_fraction=0.3), epoch=1)
    assert allocation.shares == pytest.approx({"popularity": 0.8, "user_knn": 0.1, "mf": 0.1})


@given(st.floats(0, 1), st.sampled_from([2, 3]))
def test_incumbent_gets_at_least_the_traffic_outside_the_test(traffic_fraction, case):
    routing = RoutingConfig(arms=ARMS, case=case, traffic_fraction=traffic_fraction)
    hit_rates = [[0.1, 0.5, 0.2]] * 2
    for allocation in simulate_allocations(routing, hit_rates, np.random.default_rng(0)):
        assert allocation.shares[allocation.incumbent] >= 1 - traffic_fraction - 1e-12
        assert sum(allocation.shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("case", [2, 3, 4])
@pytest.mark.parametrize("promotion", ["evidence", "best_rate"])
def test_best_arm_becomes_the_incumbent(case, promotion, rng):
    routing = RoutingConfig(arms=ARMS, case=case, promotion=promotion)
    allocation = simulate_allocations(routing, [[0.1, 0.05, 0.2]] * 10, rng)[-1]
    assert allocation.incumbent == "mf"
    assert allocation.shares["mf"] > 0.8


@pytest.mark.parametrize(("case", "run_count"), [(2, 200), (3, 60)])
def test_promotion_by_evidence_rarely_promotes_an_equal_arm(case, run_count, rng):
    routing = RoutingConfig(arms=ARMS, case=case, promotion="evidence")
    assert measure_false_promotion_rate(routing, run_count, rng) <= 0.05


@pytest.mark.parametrize("case", [2, 3])
def test_promotion_by_best_rate_often_promotes_an_equal_arm(case, rng):
    routing = RoutingConfig(arms=ARMS, case=case, promotion="best_rate")
    assert measure_false_promotion_rate(routing, run_count=10, rng=rng) > 0.5


def test_shifting_shares_do_not_promote_an_identical_arm():
    """Pooled over both epochs, the hit rates would be 2.8% for the incumbent and 9.2% for mf."""
    routing = RoutingConfig(case=2, arms=["random", "mf"])
    counts = make_counts(routing.arms, [(1000, 100), (9000, 900)], [(9000, 180), (1000, 20)])
    allocation = allocate(routing, epoch=3, previous=allocate(routing, epoch=1), counts=counts)
    assert allocation.incumbent == "random"


def test_first_arm_replaces_an_incumbent_that_has_left():
    previous = allocate(RoutingConfig(arms=["ease"]), epoch=1)
    allocation = allocate(RoutingConfig(arms=ARMS), epoch=5, previous=previous)
    assert allocation.incumbent == "popularity"
    assert allocation.incumbent_since == 5


def test_offline_evaluation_gives_all_traffic_to_the_most_held_out_hits():
    routing = RoutingConfig(case=1, arms=["popularity", "user_knn"], offline_arms=["random"])
    allocation = allocate(routing, epoch=1, held_out_hits={"popularity": 4, "user_knn": 9})
    assert allocation.shares == {"popularity": 0, "user_knn": 1, "random": 0}
    assert allocation.reason == (
        "user_knn replaces popularity: held-out hits popularity 4, user_knn 9, random 0"
    )


def test_offline_evaluation_keeps_the_incumbent_on_a_tie():
    routing = RoutingConfig(case=1, arms=ARMS)
    previous = allocate(routing, epoch=1, held_out_hits={"mf": 1})
    allocation = allocate(routing, epoch=2, previous=previous, held_out_hits=dict.fromkeys(ARMS, 5))
    assert allocation.incumbent == "mf"


@pytest.mark.parametrize(
    ("settings", "expected_segment_by"),
    [
        ({"segment_by": ["device"]}, ["device"]),
        ({"segment_by": ["device"], "case": 2}, []),
        ({"bandit": "linucb"}, ["*"]),
        ({"bandit": "linucb", "segment_by": ["device"]}, ["device"]),
    ],
)
def test_only_bandit_cases_segment_traffic(settings, expected_segment_by):
    assert allocate(RoutingConfig(**settings), epoch=1).segment_by == expected_segment_by


@pytest.mark.parametrize(
    "config_fields",
    [{"pinned_arm": "ease"}, {"experiment": Experiment(sticky=True)}],
    ids=["pin", "sticky"],
)
def test_pin_or_sticky_experiment_overrides_every_segment(config_fields):
    routing = RoutingConfig(arms=["mf", "ease"], segment_by=["device"])
    plan = build_plan(
        routing,
        make_config(arms=routing.arms, **config_fields),
        epoch=1,
        previous=None,
        counts=[],
        training=TrainingResults(),
        evaluation=OfflineEvaluationResults(),
    )
    assert plan.allocation.segment_by == []
