"""Health checks, Prometheus metrics and logs."""

import json
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.installation import ADMIN_KEY, API_KEY
from tests.harness.scenarios import get_failing_checks, make_user_ids

USER_IDS = make_user_ids(300)


class TestHealthChecks:
    @pytest.fixture(scope="class")
    @classmethod
    def failing_checks(cls, class_installation, class_redis):
        """The names of the failing checks after each of three cumulative faults."""
        class_installation.settings["redis_url"] = class_redis.url
        worker = class_installation.start("worker", "--arms", "popularity,random")
        server = class_installation.serve(command="api")
        failing_checks = SimpleNamespace()

        server.recommend_all(USER_IDS[:100])
        event = {"item_id": "a", "recommendation_id": "unknown"}
        server.send_feedback([event | {"user_id": user_id} for user_id in USER_IDS])
        failing_checks.after_unattributed_feedback = get_failing_checks(server.get_report())

        server.call("POST", "/admin/experiments", {"sticky": True})
        for recommendation in server.recommend_all(USER_IDS[:240]):
            if recommendation["arm"] == "random":
                # An erased user who returns is counted a second time.
                server.call("DELETE", "/admin/users", user_id=recommendation["user_id"])
                server.recommend(recommendation["user_id"])
        failing_checks.after_skewed_split = get_failing_checks(server.get_report())

        worker.stop()
        failing_checks.after_worker_stop = get_failing_checks(server.get_report())
        return failing_checks

    def test_unattributed_feedback_fails_attribution(self, failing_checks):
        assert failing_checks.after_unattributed_feedback - {"fallbacks"} == {"attribution"}

    def test_arms_without_history_fail_fallbacks(self, failing_checks):
        assert "fallbacks" in failing_checks.after_skewed_split

    def test_skewed_split_fails_sample_ratio(self, failing_checks):
        assert failing_checks.after_skewed_split - {"fallbacks"} == {"attribution", "sample_ratio"}

    def test_stopped_worker_fails_worker(self, failing_checks):
        assert failing_checks.after_worker_stop - failing_checks.after_skewed_split == {"worker"}


class TestMetricsAndLogs:
    REQUEST_COUNT = 20

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, class_installation):
        class_installation.settings["log_format"] = "json"
        server = class_installation.serve("--arms", "popularity,random", "--processes", 2)
        server.put_items("lamp")
        for _ in range(cls.REQUEST_COUNT):
            # A new connection for each request spreads them over both processes.
            server.http.post("/recommend", json={"user_id": "ada"}, headers={"Connection": "close"})
        server.http.post("/recommend", json={})
        return server

    @pytest.fixture
    def metrics(self, server):
        """The value of each sample, by its name and label values."""
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    def test_request_counts_are_summed_over_processes(self, metrics):
        assert metrics["armlane_request_seconds_count", "/recommend", "200"] == self.REQUEST_COUNT
        assert metrics["armlane_request_seconds_count", "/recommend", "422"] == 1

    def test_impressions_are_counted_by_arm(self, metrics):
        popularity_count = metrics["armlane_served_total", "popularity", "default"]
        random_count = metrics["armlane_served_total", "random", "default"]
        assert popularity_count + random_count == self.REQUEST_COUNT

    def test_json_log_has_the_shares_of_each_epoch(self, server):
        entries = [json.loads(line) for line in server.process.read_log().splitlines()]
        assert {"popularity": 0.5, "random": 0.5} in [entry.get("shares") for entry in entries]

    def test_keys_are_not_logged(self, server):
        log = server.process.read_log()
        assert API_KEY not in log
        assert ADMIN_KEY not in log
