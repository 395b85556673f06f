import pytest

from armlane.lifecycle.placement_config import Holdout
from armlane.storage.sql.activity_repository import ActivityRepository
from tests.harness.plans import make_epoch
from tests.harness.records import make_event, make_impression


@pytest.fixture
def activity(database):
    return ActivityRepository(database)


def test_item_counts_only_its_own_impressions_and_hits(activity, epochs, events, metrics):
    epochs.publish_epoch(make_epoch(1))
    lists = [["a%", "b"], ["a%", "b"], ["A%"], ["ab"], ['"a%']]
    metrics.record_impressions(
        [make_impression(str(index), item_ids=item_ids) for index, item_ids in enumerate(lists)]
    )
    events.append_events([make_event("e0", "0", item_id="a%"), make_event("e1", "1", item_id="b")])
    metrics.credit_hits(events.get_latest_sequence())
    assert activity.get_item_activity("a%") == ([("default", "mf", 2, 1)], 5)


def test_epoch_traffic_counts_each_impression_once_with_a_holdout(activity, epochs, metrics):
    holdout = Holdout(share=0.1, first_epoch=1, follow_up_epochs=5)
    epochs.publish_epoch(make_epoch(1, started_at=5, holdout=holdout))
    epochs.publish_epoch(make_epoch(2, started_at=20, holdout=holdout))
    metrics.record_impressions(
        [make_impression("0"), make_impression("1", user_id="bob", arm="holdout")]
    )
    assert activity.list_epoch_traffic("default", 1) == [(1, 5, 2, 0, 0, 0), (2, 20, 0, 0, 0, 0)]


def test_recent_users_are_listed_once_newest_first(activity, epochs, metrics):
    epochs.publish_epoch(make_epoch(1))
    metrics.record_impressions(
        [
            make_impression(str(time), user_id=user_id, served_at=time)
            for time, user_id in enumerate(["ada", "bob", "ada"])
        ]
    )
    assert list(activity.list_recent_users(5).items()) == [("ada", 2), ("bob", 1)]


def test_search_ignores_case_and_has_no_wildcards(items):
    titles = {"a": "100% Wool", "b": "100 wool", "0% WOOL": None}
    items.upsert_items([{"item_id": item_id, "title": title} for item_id, title in titles.items()])
    assert {item.item_id for item in items.list_items("", 10, "0% wool")} == {"a", "0% WOOL"}
