"""What the service does while Redis, the database or the worker is unavailable."""

from types import SimpleNamespace

import pytest

from tests.harness.database import import_clustered_ratings
from tests.harness.installation import get_item_ids, make_click
from tests.harness.scenarios import ApiError, get_error, make_user_ids
from tests.harness.waiting import wait_until

USER_IDS = make_user_ids(60)
UNAVAILABLE = ApiError(503, "unavailable")


class TestRedisOutage:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_deployment, class_redis):
        import_clustered_ratings(class_deployment)
        server = class_deployment.serve()
        scenario = SimpleNamespace(server=server)
        earlier_click = make_click(server.recommend("u0"))
        assert server.get_total("served") == 1  # the impression has reached the database

        class_redis.stop()
        scenario.outage_click = make_click(server.recommend("u1"))
        scenario.earlier_receipt = server.send_feedback(earlier_click)
        scenario.outage_receipt = server.send_feedback(scenario.outage_click)
        scenario.next_item_ids = get_item_ids(server.recommend("u1", 1000))
        scenario.epoch_response = server.http.post("/admin/epochs")

        class_redis.start()
        wait_until(lambda: server.http.post("/admin/epochs").is_success)
        server.recommend("u2")
        return scenario

    def test_click_on_a_stored_impression_is_attributed(self, scenario):
        assert scenario.earlier_receipt["attributed"] == 1

    def test_click_on_an_unlogged_impression_is_stored_unattributed(self, scenario):
        assert scenario.outage_receipt["accepted"] == 1
        assert scenario.outage_receipt["attributed"] == 0

    def test_clicked_item_is_excluded(self, scenario):
        assert scenario.outage_click["item_id"] not in scenario.next_item_ids

    def test_epoch_cannot_be_ended(self, scenario):
        assert get_error(scenario.epoch_response) == UNAVAILABLE

    def test_counts_omit_only_the_impressions_of_the_outage(self, scenario):
        assert scenario.server.get_total("served") == 2
        assert scenario.server.get_total("hits") == 1


class TestDatabaseOutage:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation, postgres):
        class_installation.settings["database_url"] = postgres.create_database()
        import_clustered_ratings(class_installation)
        server = class_installation.serve()
        postgres.stop()
        try:
            recommendations = server.recommend_all(USER_IDS)
            click = make_click(recommendations[0], event_id="retried")
            refusal = server.http.post("/feedback", json=click)
        finally:
            postgres.start()
        retry_receipt = server.send_feedback(click)
        return SimpleNamespace(server=server, refusal=refusal, retry_receipt=retry_receipt)

    def test_feedback_is_refused_with_retry_after(self, scenario):
        assert get_error(scenario.refusal) == UNAVAILABLE
        assert scenario.refusal.headers["Retry-After"] == "1"

    def test_retried_feedback_is_attributed(self, scenario):
        assert scenario.retry_receipt["attributed"] == 1
        assert scenario.server.get_total("hits") == 1

    def test_impressions_of_the_outage_are_counted(self, scenario):
        assert scenario.server.get_total("served") == len(USER_IDS)


class TestWorkerOutage:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation, class_redis):
        class_installation.settings["redis_url"] = class_redis.url
        import_clustered_ratings(class_installation)
        worker = class_installation.start("worker")
        server = class_installation.serve(command="api")
        scenario = SimpleNamespace(server=server)
        class_installation.run("worker", "--check")

        worker.stop()
        clicks = [make_click(recommendation) for recommendation in server.recommend_all(USER_IDS)]
        scenario.receipt = server.send_feedback(clicks)
        scenario.change_response = server.http.put("/admin/lifecycle", json={"case": 1})
        scenario.check_result = class_installation.run("worker", "--check", expected_status=1)

        class_installation.start("worker")
        wait_until(lambda: server.get_total("hits"), timeout=90)
        return scenario

    def test_feedback_is_attributed(self, scenario):
        assert scenario.receipt["attributed"] == len(USER_IDS)

    def test_worker_check_reports_the_outage(self, scenario):
        assert "No worker" in scenario.check_result.stderr

    def test_change_is_refused_and_not_applied_later(self, scenario):
        assert get_error(scenario.change_response) == UNAVAILABLE
        assert scenario.server.get_lifecycle()["case"] == 4

    def test_next_worker_counts_the_hits(self, scenario):
        wait_until(lambda: scenario.server.get_total("hits") == len(USER_IDS))
