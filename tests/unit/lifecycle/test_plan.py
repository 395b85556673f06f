from dataclasses import replace

import pytest

from armlane.errors import ErrorCode, InputError
from armlane.lifecycle.commands import Command, resolve_placement_config
from armlane.lifecycle.placement_config import ArmEdit, ExperimentSpec, Holdout
from armlane.lifecycle.plan import OfflineEvaluationResults, TrainingResults, build_plan
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import MetricStatistics
from tests.harness.plans import make_config, make_epoch, make_plan

ROUTING = RoutingConfig(arms=["mf", "ensemble"], bandit="greedy")
ENSEMBLE = ROUTING.get_competing_specs()["ensemble"]
USER_KNN, MF = ENSEMBLE.members
MODEL_VERSIONS = {MF: "mf-1", USER_KNN: "knn-1", ENSEMBLE: "ensemble-1"}


def build_second_plan(command=None, counts=(), evaluation=None, **training_fields):
    first_config = resolve_placement_config(ROUTING, None, 1, Command())
    return build_plan(
        ROUTING,
        resolve_placement_config(ROUTING, first_config, 2, command or Command()),
        epoch=2,
        previous=None,
        counts=counts,
        training=TrainingResults(**training_fields),
        evaluation=evaluation or OfflineEvaluationResults(),
    )


def make_value_counts(arm, hit_count, value_sum):
    metrics = {
        "hit": MetricStatistics(count=100, sum=hit_count, sum_squares=hit_count),
        "value": MetricStatistics(count=100, sum=value_sum, sum_squares=value_sum),
    }
    return ArmCounts(
        epoch=1, arm=arm, share=0.5, impression_count=100, hit_count=hit_count, metrics=metrics
    )


def test_plan_lists_the_versions_of_models_and_members():
    plan = build_second_plan(model_versions=MODEL_VERSIONS)
    assert plan.models == {"mf": "mf-1", "ensemble": "ensemble-1"}
    assert plan.member_models == {"ensemble": ["knn-1", "mf-1"]}


def test_arm_whose_member_has_no_model_has_none():
    plan = build_second_plan(model_versions={MF: "mf-1", ENSEMBLE: "ensemble-1"})
    assert plan.models == {"mf": "mf-1"}
    assert plan.member_models == {}


def test_member_failure_is_reported_for_the_arm_that_uses_it():
    assert build_second_plan(failures={USER_KNN: "diverged"}).failures == {"ensemble": "diverged"}


def test_offline_evaluation_selects_the_arm_and_reports_failures():
    evaluation = OfflineEvaluationResults(
        held_out_hits={"ensemble": 3}, failures={"mf": "diverged"}
    )
    plan = build_second_plan(Command(lifecycle={"case": 1}), evaluation=evaluation)
    assert plan.allocation.shares == {"mf": 0, "ensemble": 1}
    assert plan.failures == {"mf": "diverged"}


@pytest.mark.parametrize(
    ("command", "expected_shares"),
    [
        (Command(arms={"mf": ArmEdit(state="paused")}), {"ensemble": 1}),
        (Command(pin="mf"), {"mf": 1, "ensemble": 0}),
    ],
    ids=["pause", "pin"],
)
def test_shares_follow_the_command(command, expected_shares):
    assert build_second_plan(command).allocation.shares == expected_shares


@pytest.mark.parametrize(
    ("spec", "expected_arm"),
    [(ExperimentSpec(), "mf"), (ExperimentSpec(reward="value", value_cap=10), "ensemble")],
    ids=["hit", "value"],
)
def test_bandit_maximises_the_goal_metric(spec, expected_arm):
    counts = [
        make_value_counts("mf", hit_count=50, value_sum=2),
        make_value_counts("ensemble", hit_count=10, value_sum=8),
    ]
    plan = build_second_plan(Command(experiment=spec), counts=counts)
    assert plan.allocation.shares[expected_arm] == 1


def test_probabilities_include_both_sides_of_the_holdout():
    plan = make_plan(holdout=Holdout(share=0.25, first_epoch=1, follow_up_epochs=1))
    assert plan.get_probabilities("") == {"mf": 1, "holdout": 0.25, "rest": 0.75}


def test_epoch_returns_the_training_results_of_its_plans():
    plan = build_second_plan(model_versions=MODEL_VERSIONS, failures={ENSEMBLE: "diverged"})
    results = replace(make_epoch(), plans={"default": plan}).get_training_results()
    assert results == TrainingResults(
        model_versions=MODEL_VERSIONS, failures={ENSEMBLE: "diverged"}
    )


def test_epoch_needs_the_artifacts_of_members_that_do_not_compete():
    epoch = replace(
        make_epoch(), plans={"default": build_second_plan(model_versions=MODEL_VERSIONS)}
    )
    assert "knn-1" in epoch.artifact_versions


def test_epoch_detects_changed_and_added_configurations():
    epoch = make_epoch()
    assert epoch.has_configs({"default": make_config()})
    assert not epoch.has_configs({"default": make_config(seed=1)})
    assert not epoch.has_configs({"default": make_config(), "home": make_config(placement="home")})


def test_epoch_rejects_an_unknown_placement():
    with pytest.raises(InputError, match="'home'; expected one of default") as error:
        make_epoch().get_plan("home")
    assert error.value.code is ErrorCode.UNKNOWN_PLACEMENT


def test_chosen_arms_split_all_traffic_evenly():
    plan = build_second_plan(Command(experiment=ExperimentSpec(arms=["random", "mf"])))
    assert plan.allocation.shares == {"mf": 0.5, "ensemble": 0, "random": 0.5}


@pytest.mark.parametrize(("pin", "expected_arm"), [(None, "interleaved"), ("mf", "mf")])
def test_every_user_is_interleaved_unless_an_arm_is_pinned(pin, expected_arm):
    spec = ExperimentSpec(arms=["mf", "ensemble"], design="interleaved")
    plan = build_second_plan(Command(experiment=spec, pin=pin))
    assert plan.assign_arms(list("abcdef"), [""] * 6) == [expected_arm] * 6
