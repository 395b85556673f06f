"""Merging a visitor into a user, and erasing a user."""

from types import SimpleNamespace

import pytest

from armlane.data.id_index import hash_ids
from tests.harness.data import make_clustered_ratings
from tests.harness.database import dump_database, load_latest_snapshot
from tests.harness.installation import get_item_ids, make_click

USER_ID = "lovelace"
VISITOR_ID = "visitor"
IMPORTED_ITEM_ID = "i1"
TRAINED_ITEM_ID = "i2"
LIVE_ITEM_ID = "i3"
ITEM_IDS = {IMPORTED_ITEM_ID, TRAINED_ITEM_ID, LIVE_ITEM_ID}
PROBE_COUNT = 8


def get_excluded_items(server, user_id):
    """Return those of `ITEM_IDS` that the user is not served, on which all processes must agree."""
    recommendations = server.recommend_all([user_id] * PROBE_COUNT, n=1000)
    [served_ids] = {frozenset(get_item_ids(recommendation)) for recommendation in recommendations}
    return ITEM_IDS - served_ids


def get_exclusions(server):
    return {user_id: get_excluded_items(server, user_id) for user_id in (USER_ID, VISITOR_ID)}


def is_in_snapshot(snapshot, user_id):
    [index] = snapshot.users.find_users(hash_ids([user_id]))
    return index >= 0


class TestMergeThenErase:
    @pytest.fixture(scope="class")
    @classmethod
    def scenario(cls, class_deployment, class_redis):
        class_deployment.import_rows([*make_clustered_ratings(), (USER_ID, IMPORTED_ITEM_ID, 5)])
        server = class_deployment.serve("--processes", 2)
        scenario = SimpleNamespace(server=server)
        server.send_feedback(make_click(server.recommend(VISITOR_ID, candidates=[TRAINED_ITEM_ID])))
        server.end_epoch()
        server.send_feedback({"user_id": VISITOR_ID, "item_id": LIVE_ITEM_ID})

        merge = {"visitor_id": VISITOR_ID, "user_id": USER_ID}
        scenario.merge_counts = server.call("POST", "/users/merge", merge)
        scenario.live_exclusions = get_exclusions(server)
        server.end_epoch()
        scenario.retrained_exclusions = get_exclusions(server)
        scenario.snapshot_before = load_latest_snapshot(class_deployment)

        server.recommend(USER_ID)
        scenario.erase_counts = server.call("DELETE", "/admin/users", user_id=USER_ID)
        scenario.redis_keys = class_redis.client.keys(f"*{USER_ID}*")
        server.end_epoch()
        scenario.database_dump = dump_database(class_deployment)
        scenario.snapshot_after = load_latest_snapshot(class_deployment)
        scenario.excluded_after_erasure = get_excluded_items(server, USER_ID)
        return scenario

    def test_merge_counts_the_moved_events(self, scenario):
        assert scenario.merge_counts == {"moved": 2}

    def test_merge_moves_the_history_at_once(self, scenario):
        assert scenario.live_exclusions == {USER_ID: ITEM_IDS, VISITOR_ID: set()}

    def test_merged_history_survives_retraining(self, scenario):
        assert scenario.retrained_exclusions == {USER_ID: ITEM_IDS, VISITOR_ID: set()}

    def test_erasure_counts_the_deleted_records(self, scenario):
        # Each id had two rounds of probes and one other request.
        impression_count = 2 * (2 * PROBE_COUNT + 1)
        expected = {"feedback": 2, "imported": 1, "recommendations": impression_count}
        assert scenario.erase_counts == expected

    def test_erasure_keeps_the_counts_by_arm(self, scenario):
        assert scenario.server.get_total("hits") == 1

    def test_erased_user_is_in_neither_redis_nor_the_database(self, scenario):
        assert scenario.redis_keys == []
        assert USER_ID not in scenario.database_dump
        assert VISITOR_ID not in scenario.database_dump

    def test_erased_user_is_not_in_the_next_snapshot(self, scenario):
        assert is_in_snapshot(scenario.snapshot_before, USER_ID)
        assert not is_in_snapshot(scenario.snapshot_after, USER_ID)
        assert scenario.server.get_stats()["trained_on"]["interactions"] == 2400

    def test_erased_user_has_no_history(self, scenario):
        assert scenario.excluded_after_erasure == set()
