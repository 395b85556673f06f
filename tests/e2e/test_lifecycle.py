"""The four lifecycle cases and the end of an epoch, through HTTP."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from tests.harness.arms import make_arm
from tests.harness.data import make_clustered_ratings
from tests.harness.database import import_clustered_ratings
from tests.harness.installation import get_item_ids, make_click
from tests.harness.scenarios import get_arms, make_user_ids, send_clicks
from tests.harness.waiting import wait_until

USER_IDS = make_user_ids(600)
CLICK_RATES = {"popularity": 0.1, "user_knn": 0.5, "mf": 0.1}


def assert_arms_match_shares(arms, shares):
    arm_counts = Counter(arms)
    for arm, share in shares.items():
        assert binomtest(arm_counts[arm], len(arms), share).pvalue > 1e-4, (shares, arm_counts)


class CaseWithBestArm:
    """Three epochs in which user_knn gets five times the clicks of the other two arms."""

    case: int
    initial_share: float
    final_share: float

    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        import_clustered_ratings(class_installation)
        server = class_installation.serve(
            "--case", cls.case, "--traffic-fraction", 0.45, "--arms", ",".join(CLICK_RATES)
        )
        rng = np.random.default_rng(0)
        epochs = []
        for _ in range(3):
            shares = server.get_stats()["shares"]
            served = server.recommend_all(USER_IDS)
            clicked = send_clicks(server, served, CLICK_RATES, rng)
            server.end_epoch(settle=True)
            epochs.append(SimpleNamespace(shares=shares, served=served, clicked=clicked))
        return SimpleNamespace(epochs=epochs, stats=server.get_stats())

    def test_traffic_matches_the_shares(self, scenario):
        for epoch in scenario.epochs:
            assert_arms_match_shares(get_arms(epoch.served), epoch.shares)

    def test_share_moves_to_the_best_arm(self, scenario):
        assert scenario.epochs[0].shares["user_knn"] == pytest.approx(self.initial_share)
        assert scenario.stats["shares"]["user_knn"] == pytest.approx(self.final_share, abs=0.01)

    def test_stats_count_every_impression_and_hit(self, scenario):
        served = Counter(arm for epoch in scenario.epochs for arm in get_arms(epoch.served))
        hits = Counter(arm for epoch in scenario.epochs for arm in get_arms(epoch.clicked))
        for arm in CLICK_RATES:
            assert scenario.stats["arms"][arm]["served"] == served[arm]
            assert scenario.stats["arms"][arm]["hits"] == hits[arm]


class TestCase2(CaseWithBestArm):
    case = 2
    initial_share = 0.15
    final_share = 0.7


class TestCase3(CaseWithBestArm):
    case = 3
    initial_share = 0.15
    final_share = 0.982


class TestCase4(CaseWithBestArm):
    case = 4
    initial_share = 1 / 3
    final_share = 0.96


def test_case_1_gives_all_traffic_to_the_offline_winner(deployed):
    import_clustered_ratings(deployed)
    server = deployed.serve("--case", 1, "--arms", "random,popularity,mf")
    assert server.end_epoch()["shares"] == {"random": 0, "popularity": 0, "mf": 1}
    assert set(get_arms(server.recommend_all(USER_IDS[:200]))) == {"mf"}


class TestChangesWhileServing:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_deployment):
        import_clustered_ratings(class_deployment)
        server = class_deployment.serve("--preset", "thesis")
        scenario = SimpleNamespace()
        scenario.case_2 = server.set_lifecycle(case=2, traffic_fraction=0.3, reason="sale week")
        scenario.case_2_arms = get_arms(server.recommend_all(USER_IDS))
        scenario.bandit_change = server.set_lifecycle(bandit="ucb")
        scenario.repeated_change = server.set_lifecycle(bandit="ucb")
        scenario.stored_lifecycle = server.get_lifecycle()
        server.set_lifecycle(case=1)
        scenario.epochs = server.list_epochs()
        return scenario

    def test_new_case_applies_to_the_next_requests(self, scenario):
        expected_shares = {"average_rating": 0.8, "user_knn": 0.1, "mf": 0.1}
        assert_arms_match_shares(scenario.case_2_arms, expected_shares)

    def test_omitted_fields_keep_their_values(self, scenario):
        assert scenario.case_2 == {"case": 2, "traffic_fraction": 0.3, "bandit": "thompson"}
        assert scenario.bandit_change == {"case": 2, "traffic_fraction": 0.3, "bandit": "ucb"}
        assert scenario.stored_lifecycle == scenario.bandit_change

    def test_only_an_effective_change_starts_an_epoch(self, scenario):
        assert scenario.repeated_change == scenario.bandit_change
        assert [epoch["trigger"] for epoch in scenario.epochs] == ["change"] * 3 + ["start"]

    def test_epoch_stores_the_reason_of_its_change(self, scenario):
        assert [epoch["note"] for epoch in scenario.epochs] == [None, None, "sale week", None]

    def test_case_1_compares_the_offline_arms_on_held_out_hits(self, scenario):
        assert "held-out" in scenario.epochs[0]["reason"]
        assert "random" in scenario.epochs[0]["shares"]


class TestTwoReplicas:
    @pytest.fixture(scope="class")
    @classmethod
    def replicas(cls, class_deployment):
        import_clustered_ratings(class_deployment)
        class_deployment.start("worker")
        return [class_deployment.serve(command="api") for _ in range(2)]

    def test_replicas_assign_the_same_arms(self, replicas):
        first, second = replicas
        arms = get_arms(first.recommend_all(USER_IDS[:150]))
        assert len(set(arms)) > 1
        assert get_arms(second.recommend_all(USER_IDS[:150])) == arms
        assert get_arms(first.recommend_all(USER_IDS[:150])) == arms

    def test_new_epoch_is_served_at_once_by_the_other_replica(self, replicas):
        first, second = replicas
        epoch = first.end_epoch()["epoch"]
        assert {each["epoch"] for each in second.recommend_all(USER_IDS[:150])} == {epoch}

    def test_feedback_and_item_changes_apply_at_once_on_the_other_replica(self, replicas):
        first, second = replicas
        for user_id in USER_IDS[:10]:
            recommendation = first.recommend(user_id, 3)
            clicked_id, hidden_id, expired_id = get_item_ids(recommendation)
            assert second.send_feedback(make_click(recommendation))["attributed"] == 1
            second.put_items(hidden_id, hidden=True)
            second.put_items(expired_id, expires_at="2020-01-01")
            served_ids = get_item_ids(first.recommend(user_id, 1000))
            assert {clicked_id, hidden_id, expired_id}.isdisjoint(served_ids)


class TestModelSwapUnderLoad:
    LAST_EPOCH = 7

    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_deployment):
        import_clustered_ratings(class_deployment)
        server = class_deployment.serve("--processes", 2)
        recommendations = []
        stop_requested = Event()

        def send_requests():
            while not stop_requested.is_set():
                recommendations.extend(server.recommend_all(USER_IDS[:40], n=5))

        def wait_for_traffic(epoch):
            wait_until(lambda: load.done() or any(r["epoch"] == epoch for r in recommendations))

        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(send_requests)
            try:
                wait_for_traffic(epoch=1)
                for _ in range(cls.LAST_EPOCH - 1):
                    wait_for_traffic(server.end_epoch()["epoch"])
            finally:
                stop_requested.set()
        load.result()
        return SimpleNamespace(server=server, recommendations=recommendations)

    def test_every_request_gets_a_full_list(self, scenario):
        epochs = {recommendation["epoch"] for recommendation in scenario.recommendations}
        assert epochs == set(range(1, self.LAST_EPOCH + 1))
        assert {len(recommendation["items"]) for recommendation in scenario.recommendations} == {5}

    def test_every_request_is_counted(self, scenario):
        assert scenario.server.get_total("served") == len(scenario.recommendations)

    def test_artifacts_of_two_epochs_are_kept(self, scenario, class_deployment):
        default_arms = scenario.server.get_stats()["shares"].keys()
        similar_arms = scenario.server.get_stats(placement="similar")["shares"].keys()
        models = {*default_arms, *similar_arms, *make_arm("blend").member_names}
        artifacts_per_epoch = len(models) + 2  # snapshot and item bandit
        artifacts = list((class_deployment.data_directory / "models").iterdir())
        assert len(artifacts) == 2 * artifacts_per_epoch


def test_epoch_ends_after_epoch_seconds(embedded):
    embedded.settings["epoch_seconds"] = 0.5
    server = embedded.serve()
    wait_until(lambda: server.get_stats()["epoch"] >= 3)
    assert server.list_epochs()[0]["trigger"] == "timer"


def test_epoch_ends_after_epoch_events(embedded):
    embedded.settings["epoch_events"] = 5
    server = embedded.serve()
    server.send_feedback([{"user_id": "ada", "item_id": number} for number in range(5)])
    wait_until(lambda: server.get_stats()["trained_on"]["interactions"] == 5)
    assert [epoch["trigger"] for epoch in server.list_epochs()] == ["events", "start"]


def test_epoch_ends_after_an_import(embedded):
    server = embedded.serve()
    embedded.import_rows(make_clustered_ratings())
    wait_until(lambda: server.get_stats()["trained_on"]["interactions"] == 2400)
    assert [epoch["trigger"] for epoch in server.list_epochs()] == ["import", "start"]
