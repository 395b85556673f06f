"""The report and its verdict, from traffic with known click rates."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from tests.harness.installation import make_click
from tests.harness.scenarios import (
    get_arms,
    get_failing_checks,
    make_user_ids,
    run_epoch,
    send_clicks,
)

USER_IDS = make_user_ids(300)
CLICK_RATES = {"popularity": 0.1, "random": 0.6, "holdout": 0.1}
TRUE_LIFT = 5


def start_server(installation):
    """With no history, popularity has no scores, so the health check `fallbacks` may fail."""
    server = installation.serve("--arms", "popularity,random")
    server.put_items(*range(50))
    return server


class TestVerdict:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_deployment):
        rng = np.random.default_rng(0)
        server = start_server(class_deployment)
        scenario = SimpleNamespace(server=server)
        scenario.without_traffic = server.get_report()

        send_clicks(server, server.recommend_all(USER_IDS), CLICK_RATES, rng)
        server.end_epoch()
        scenario.with_open_windows = server.get_report()

        server.set_lifecycle(case=2, traffic_fraction=0.5)
        run_epoch(server, USER_IDS, CLICK_RATES, rng)
        scenario.settled = server.get_report()
        scenario.against_random = server.get_report(control="random")
        scenario.from_command = json.loads(class_deployment.run("report", "--json").stdout)

        server.set_lifecycle(case=1)
        server.call("POST", "/admin/experiments", {"name": "spring"})
        run_epoch(server, USER_IDS[:50], CLICK_RATES, rng)
        return scenario

    def test_undecided_without_traffic(self, scenario):
        assert scenario.without_traffic["verdict"]["status"] == "undecided"

    def test_undecided_while_attribution_windows_are_open(self, scenario):
        assert scenario.with_open_windows["verdict"]["status"] == "undecided"
        assert "window" in scenario.with_open_windows["verdict"]["sentence"]

    def test_better_arm_wins_across_a_change_of_case(self, scenario):
        assert scenario.settled["verdict"]["status"] == "winner"
        assert scenario.settled["verdict"]["arm"] == "random"

    def test_lift_interval_contains_the_true_lift(self, scenario):
        lift = scenario.settled["arms"]["random"]["lift"]
        assert 0 < lift["low"] < TRUE_LIFT < lift["high"]

    def test_rates_match_the_click_rates(self, scenario):
        rates = {name: arm["rate"] for name, arm in scenario.settled["arms"].items()}
        assert rates == pytest.approx({"popularity": 0.1, "random": 0.6}, abs=0.1)

    def test_health_checks_pass(self, scenario):
        assert get_failing_checks(scenario.settled) <= {"fallbacks"}

    def test_control_parameter_changes_the_baseline(self, scenario):
        assert scenario.against_random["arms"]["popularity"]["lift"]["high"] < 0

    def test_report_command_matches_the_api(self, scenario):
        assert scenario.from_command["arms"] == scenario.settled["arms"]

    def test_case_1_has_no_verdict(self, scenario):
        verdict = scenario.server.get_report()["verdict"]
        assert verdict["status"] == "undecided"
        assert "case 1" in verdict["sentence"].lower()

    def test_earlier_experiment_keeps_its_verdict(self, scenario):
        assert scenario.server.get_report(experiment=1)["verdict"] == scenario.settled["verdict"]

    def test_experiments_are_listed_newest_first(self, scenario):
        experiments = scenario.server.call("GET", "/admin/experiments")
        assert [(each["number"], each["name"]) for each in experiments] == [(2, "spring"), (1, "")]


def test_value_reward_favours_the_arm_with_fewer_but_larger_purchases(embedded, rng):
    purchase_rates = {"popularity": 0.9, "random": 0.5}
    purchase_values = {"popularity": 5, "random": 80}
    server = start_server(embedded)
    server.call("POST", "/admin/experiments", {"reward": "value", "value_cap": 100})
    purchases = [
        make_click(recommendation, type="purchase", value=purchase_values[recommendation["arm"]])
        for recommendation in server.recommend_all(USER_IDS)
        if rng.random() < purchase_rates[recommendation["arm"]]
    ]
    server.send_feedback(purchases)

    assert server.end_epoch(settle=True)["shares"]["random"] > 0.9
    report = server.get_report()
    rates = {name: arm["rate"] for name, arm in report["arms"].items()}
    assert report["verdict"]["arm"] == "random"
    assert rates == pytest.approx({"popularity": 0.9 * 5, "random": 0.5 * 80}, rel=0.25)


class TestStickyExperimentWithHoldout:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        rng = np.random.default_rng(0)
        class_installation.settings |= {"holdout": 0.25, "follow_up_epochs": 2}
        server = start_server(class_installation)
        scenario = SimpleNamespace()
        scenario.earlier_arms = get_arms(run_epoch(server, USER_IDS, CLICK_RATES, rng))

        server.call("POST", "/admin/experiments", {"sticky": True})
        scenario.first_arms = get_arms(run_epoch(server, USER_IDS, CLICK_RATES, rng))
        scenario.first_report = server.get_report()
        scenario.second_arms = get_arms(run_epoch(server, USER_IDS, CLICK_RATES, rng))
        scenario.report = server.get_report()

        server.pin_arm("popularity")
        server.end_epoch()
        scenario.pinned_arms = get_arms(server.recommend_all(USER_IDS[:50]))
        server.call("DELETE", "/admin/pin")
        scenario.unpinned_arms = get_arms(server.recommend_all(USER_IDS[:50]))

        server.call("PUT", "/admin/arms", {"name": "mf"})
        scenario.report_with_new_arm = server.get_report()
        return scenario

    def test_users_keep_their_arm_across_epochs(self, scenario):
        assert scenario.second_arms == scenario.first_arms

    def test_holdout_keeps_its_users_across_experiments(self, scenario):
        was_held_out = [arm == "holdout" for arm in scenario.earlier_arms]
        assert [arm == "holdout" for arm in scenario.first_arms] == was_held_out

    def test_verdict_waits_for_the_follow_up_epochs(self, scenario):
        assert scenario.first_report["verdict"]["status"] == "undecided"
        assert scenario.report["verdict"]["arm"] == "random"

    def test_health_checks_pass(self, scenario):
        assert get_failing_checks(scenario.report) <= {"fallbacks"}

    def test_report_counts_each_user_once(self, scenario):
        for name in ("popularity", "random"):
            assert scenario.report["arms"][name]["users"] == scenario.first_arms.count(name)

    def test_report_compares_the_holdout_with_all_other_users(self, scenario):
        holdout = scenario.report["holdout"]
        assert holdout["users"] == scenario.first_arms.count("holdout")
        assert holdout["other_users"] == len(USER_IDS) - holdout["users"]
        assert holdout["lift"]["estimate"] > 0.5

    def test_pin_overrides_sticky_arms_and_the_holdout(self, scenario):
        assert set(scenario.pinned_arms) == {"popularity"}

    def test_users_return_to_their_arm_after_a_pin(self, scenario):
        assert scenario.unpinned_arms == scenario.first_arms[:50]

    def test_new_arm_starts_a_new_experiment(self, scenario):
        assert scenario.report["experiment"]["number"] == 2
        assert scenario.report_with_new_arm["experiment"]["number"] == 3
