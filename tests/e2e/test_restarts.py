"""What survives a restart of the service, of one of its processes, or the loss of its files."""

import shutil
from types import SimpleNamespace

import psutil
import pytest

from tests.harness.database import import_clustered_ratings
from tests.harness.installation import get_item_ids, make_click
from tests.harness.scenarios import get_arms, make_user_ids
from tests.harness.waiting import wait_until

USER_IDS = make_user_ids(60)


def get_admin_state(server):
    return {
        "stats": server.get_stats(),
        "epochs": server.list_epochs(),
        "lifecycle": server.get_lifecycle(),
    }


def run_restart_scenario(installation, stop_server):
    """Build up state, call `stop_server(server)`, start again and record what is left."""
    import_clustered_ratings(installation)
    server = installation.serve("--case", 4)
    server.send_feedback([make_click(each) for each in server.recommend_all(USER_IDS)[:20]])
    server.set_lifecycle(case=3, traffic_fraction=0.9, bandit="exp3")
    server.end_epoch()
    sent_click = make_click(server.recommend("u0"), event_id="once")
    pending_clicks = [
        make_click(server.recommend("u1")),
        make_click(server.recommend("u2"), recommendation_id=None),
    ]
    server.send_feedback(sent_click)
    server.put_items("i0", hidden=True)

    scenario = SimpleNamespace(clicked_item_id=sent_click["item_id"])
    scenario.arms_before = get_arms(server.recommend_all(USER_IDS))
    scenario.state_before = get_admin_state(server)
    stop_server(server)

    server = installation.serve("--case", 4)
    scenario.state_after = get_admin_state(server)
    scenario.arms_after = get_arms(server.recommend_all(USER_IDS))
    scenario.served_item_ids = get_item_ids(server.recommend("u0", 1000))
    scenario.retry_receipt = server.send_feedback(sent_click)
    scenario.pending_receipt = server.send_feedback(pending_clicks)
    scenario.hit_count = server.get_total("hits")
    scenario.next_epoch = server.end_epoch()["epoch"]
    return scenario


class RestartKeepsState:
    def test_stats_epochs_and_lifecycle_are_kept(self, scenario):
        assert scenario.state_after == scenario.state_before

    def test_users_keep_their_arms(self, scenario):
        assert scenario.arms_after == scenario.arms_before

    def test_hidden_and_clicked_items_stay_excluded(self, scenario):
        assert {"i0", scenario.clicked_item_id}.isdisjoint(scenario.served_item_ids)

    def test_retried_event_is_a_duplicate(self, scenario):
        assert scenario.retry_receipt["duplicates"] == 1

    def test_earlier_impressions_are_attributed(self, scenario):
        assert scenario.pending_receipt["attributed"] == 2
        assert scenario.hit_count == 20 + 1 + 2

    def test_epoch_numbers_continue(self, scenario):
        assert scenario.next_epoch == 4


class TestRestartWithFlushedRedis(RestartKeepsState):
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_deployment, class_redis):
        def stop_and_flush(server):
            server.stop()
            class_redis.client.flushall()

        return run_restart_scenario(class_deployment, stop_and_flush)


class TestKillWithEmbeddedRedis(RestartKeepsState):
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        return run_restart_scenario(class_installation, lambda server: server.kill())


class TestKillWithFakeredis(RestartKeepsState):
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_installation):
        class_installation.environment["PATH"] = ""
        return run_restart_scenario(class_installation, lambda server: server.kill())


def test_impressions_just_before_a_stop_are_stored(embedded):
    server = embedded.serve()
    server.recommend_all(USER_IDS)
    server.stop()
    assert len(embedded.export_rows("recommendations")) == len(USER_IDS)


def test_restart_applies_changed_settings_and_keeps_omitted_ones(embedded):
    import_clustered_ratings(embedded)
    embedded.serve("--case", 4, "--bandit", "ucb").stop()
    server = embedded.serve("--case", 2, "--arms", "random,mf")
    assert server.get_stats()["shares"] == pytest.approx({"random": 0.9, "mf": 0.1})
    assert server.get_lifecycle()["bandit"] == "ucb"


def test_deleted_artifacts_are_rebuilt(embedded):
    import_clustered_ratings(embedded)
    embedded.serve().stop()
    shutil.rmtree(embedded.data_directory / "models")
    server = embedded.serve()
    assert server.list_epochs()[0]["trigger"] == "repair"
    assert not any(recommendation["fallback"] for recommendation in server.recommend_all(USER_IDS))


@pytest.mark.parametrize("label", ["mf", "snapshot"])
def test_corrupt_artifact_does_not_fail_the_next_epoch(embedded, label):
    import_clustered_ratings(embedded)
    server = embedded.serve("--arms", "mf")
    [path] = embedded.data_directory.glob(f"models/*-{label}-*/value.json")
    path.write_bytes(bytes(path.stat().st_size))
    assert server.end_epoch()["failures"] == {}
    assert not server.recommend("u0")["fallback"]


def test_killed_api_process_is_restarted(embedded):
    server = embedded.serve()
    [api_process] = server.process.find_children("API process")
    api_process.kill()
    wait_until(lambda: "restarting" in server.process.read_log())
    assert server.recommend("ada")["user_id"] == "ada"


def test_child_processes_exit_when_their_parent_is_killed(embedded):
    server = embedded.serve()
    descendants = psutil.Process(server.process.pid).children(recursive=True)
    server.process.kill()
    wait_until(lambda: all(has_exited(process) for process in descendants))


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
