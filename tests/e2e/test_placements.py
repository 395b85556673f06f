"""Several placements in one service, and routing by context."""

import json
from statistics import fmean
from types import SimpleNamespace

import pytest

from tests.harness.database import import_clustered_ratings
from tests.harness.scenarios import (
    ApiError,
    click_arm,
    get_arms,
    get_error,
    get_failing_checks,
    make_user_ids,
)

USER_IDS = make_user_ids(200)
BEST_ARM_BY_DEVICE = {"Mobile": "mf", "pc": "popularity"}
CONFIGURATION = """
arms = ["popularity", "mf"]
placement.basket = { arms = ["mf", "item_knn"], case = 2, traffic_fraction = 1 }
placement.similar.arms = []
"""


class TestTwoPlacements:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        (class_installation.directory / "armlane.toml").write_text(CONFIGURATION)
        import_clustered_ratings(class_installation)
        server = class_installation.serve()
        scenario = SimpleNamespace(server=server)
        scenario.mf_artifacts = list(class_installation.data_directory.glob("models/*-mf-*"))
        scenario.default_arms = get_arms(server.recommend_all(USER_IDS))
        basket_recommendations = server.recommend_all(USER_IDS, placement="basket")
        scenario.basket_arms = get_arms(basket_recommendations)

        click_arm(server, basket_recommendations, "item_knn")
        server.end_epoch(settle=True)
        scenario.basket_report = server.get_report(placement="basket")
        scenario.command_output = class_installation.run("report", "--placement", "basket").stdout

        server.call("PUT", "/admin/lifecycle", {"case": 3}, placement="basket")
        server.call("POST", "/admin/experiments", {}, placement="basket")
        return scenario

    def test_each_placement_serves_its_own_arms(self, scenario):
        assert set(scenario.default_arms) == {"popularity", "mf"}
        assert set(scenario.basket_arms) == {"mf", "item_knn"}

    def test_equal_arms_share_one_model(self, scenario):
        assert len(scenario.mf_artifacts) == 1

    def test_assignments_are_independent(self, scenario):
        arm_pairs = zip(scenario.default_arms, scenario.basket_arms, strict=True)
        agreement = fmean((default == "mf") == (basket == "mf") for default, basket in arm_pairs)
        assert agreement == pytest.approx(0.5, abs=0.15)

    def test_hits_count_only_in_their_placement(self, scenario):
        assert scenario.basket_report["verdict"]["arm"] == "item_knn"
        assert scenario.server.get_report()["verdict"]["status"] == "undecided"
        assert scenario.server.get_total("hits") == 0

    def test_report_command_selects_the_placement(self, scenario):
        assert "item_knn wins" in scenario.command_output

    def test_lifecycle_changes_only_in_its_placement(self, scenario):
        assert scenario.server.get_lifecycle(placement="basket")["case"] == 3
        assert scenario.server.get_lifecycle()["case"] == 4

    def test_experiment_starts_only_in_its_placement(self, scenario):
        assert len(scenario.server.call("GET", "/admin/experiments", placement="basket")) == 2
        assert len(scenario.server.call("GET", "/admin/experiments")) == 1

    @pytest.mark.parametrize(
        ("path", "body", "code"),
        [
            ("/recommend", {"user_id": "ada", "placement": "absent"}, "unknown_placement"),
            ("/admin/experiments?placement=absent", {}, "unknown_placement"),
            ("/similar", {"item_id": "i0"}, "unknown_placement"),
            ("/similar", {"item_id": "i0", "placement": "basket"}, "invalid_input"),
            ("/recommend?placement=basket", {"user_id": "ada"}, "unknown_field"),
        ],
    )
    def test_invalid_placement_is_rejected(self, scenario, path, body, code):
        response = scenario.server.http.post(path, json=body)
        assert get_error(response) == ApiError(422, code, "placement")


class RoutingByDevice:
    """Two epochs in which each device clicks only the lists of its best arm."""

    options: tuple[str, ...]

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, class_installation):
        import_clustered_ratings(class_installation)
        server = class_installation.serve("--arms", "popularity,mf", *cls.options)
        for _ in range(2):
            for device, best_arm in BEST_ARM_BY_DEVICE.items():
                context = {"device": device, "app": True}
                click_arm(server, server.recommend_all(USER_IDS, context=context), best_arm)
            server.end_epoch(settle=True)
        return server

    def test_each_segment_gets_its_best_arm(self, server):
        segments = server.get_report()["segments"]
        assert len(segments) >= 2
        for segment, shares in segments.items():
            best_arm = "mf" if "device=mobile" in segment else "popularity"
            assert shares[best_arm] == pytest.approx(0.98, abs=0.01)

    def test_health_checks_pass(self, server):
        assert get_failing_checks(server.get_report()) == set()

    def test_export_has_the_context_and_its_assignment_probability(
        self, server, class_installation
    ):
        rows = class_installation.export_rows("recommendations")
        second_epoch_rows = [row for row in rows if row["epoch"] == "2"]
        assert second_epoch_rows[0]["context"] == "app=true&device=mobile&history=5-19"
        assert fmean(float(row["probability"]) > 0.9 for row in second_epoch_rows) > 0.9

    def test_off_policy_estimates_match_the_true_hit_rates(self, server, class_installation):
        result = class_installation.run(
            "evaluate", "--routing", "device=mobile: mf; popularity", "--routing", "mf", "--json"
        )
        by_device, mf_only = json.loads(result.stdout).values()
        assert by_device["users"] == 800
        assert by_device["self_normalised"]["value"] == pytest.approx(1)
        assert mf_only["doubly_robust"]["low"] < 0.5 < mf_only["doubly_robust"]["high"]


class TestSegments(RoutingByDevice):
    options = ("--segment-by", "device")


class TestLinUcb(RoutingByDevice):
    options = ("--bandit", "linucb")
