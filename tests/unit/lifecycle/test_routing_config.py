import pytest

from armlane.errors import InputError
from armlane.lifecycle.routing_config import RoutingConfig


def test_one_algorithm_runs_under_two_names():
    routing = RoutingConfig(arms=["mf", "wide"], arm={"wide": {"algorithm": "mf", "factors": 64}})
    specs = routing.get_competing_specs()
    assert specs["mf"].build_arm().factors == 16
    assert specs["wide"].build_arm().factors == 64


def test_members_take_the_settings_of_the_arms_that_they_name():
    arm_settings = {
        "wide": {"algorithm": "mf", "factors": 64},
        "both": {"algorithm": "ensemble", "of": ["mf", "wide"]},
    }
    specs = RoutingConfig(arms=["mf", "wide", "both"], arm=arm_settings).get_competing_specs()
    assert specs["both"].members == [specs["mf"], specs["wide"]]


@pytest.mark.parametrize(("case", "expected_arms"), [(1, ["mf", "random"]), (4, ["mf"])])
def test_offline_arms_compete_only_under_case_1(case, expected_arms):
    routing = RoutingConfig(case=case, arms=["mf"], offline_arms=["random", "mf"])
    assert routing.get_competing_arms() == expected_arms


def test_holdout_is_served_by_the_holdout_arm():
    specs = RoutingConfig(arms=["mf"], holdout=0.1, holdout_arm="random").get_served_specs()
    assert specs["holdout"].algorithm == "random"


def test_placement_inherits_the_settings_that_it_omits():
    routing = RoutingConfig(arms=["mf"], case=2, placement={"home": {"case": 3}})
    home = routing.resolve_placements()["home"]
    assert home.case == 3
    assert home.arms == ["mf"]


def test_similar_placement_has_its_own_default_arms():
    routing = RoutingConfig(offline_arms=["random"], placement={"basket": {"similar": True}})
    basket = routing.resolve_placements()["basket"]
    assert basket.arms == ["item_knn", "session_mf", "mf", "content", "blend"]
    assert basket.offline_arms == []


def test_empty_arms_disable_a_placement():
    routing = RoutingConfig(placement={"similar": {"arms": []}})
    assert list(routing.resolve_placements()) == ["default"]


def test_invalid_change_names_its_field():
    with pytest.raises(InputError) as error:
        RoutingConfig().apply_changes({"traffic_fraction": 2})
    assert error.value.field == "traffic_fraction"
