"""Trends, new items and views, through the in-process service."""

from math import inf

import numpy as np
import pytest

from armlane.data.catalogue import ItemDetails, ItemRecord
from armlane.data.events import Event, Interaction, compute_grade
from armlane.lab.in_process_service import InProcessService
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.serving.requests import RecommendationRequest
from tests.harness.data import make_clustered_pairs

NOW = 2e9


def start_service(arm):
    service = InProcessService(RoutingConfig(arms=[arm]), np.random.default_rng(0))
    history = [
        Interaction(f"u{user}", f"i{item}", "click", 1, occurred_at=1e9 + index)
        for index, (user, item) in enumerate(make_clustered_pairs(user_count=120))
    ]
    service.import_interactions([history])
    service.end_epoch(NOW)
    return service


def make_event(user_id, item_id, event_type="click"):
    grade = compute_grade(event_type, None, hit_threshold=4)
    return Event("event", user_id, item_id, event_type, None, grade, NOW, None)


def make_item(item_id, **fields):
    return ItemRecord(item_id, inf, ItemDetails(title="", categories=[], properties={}), **fields)


def get_lists(service, user_ids, length=5, now=NOW):
    requests = [RecommendationRequest(user_id, length) for user_id in user_ids]
    return [result.impression.item_ids for result in service.recommend(requests, now)]


@pytest.mark.parametrize("arm", ["blend", "trending", "mf"], ids=["blend", "trending", "fallback"])
def test_sixty_clicks_put_a_new_item_in_a_newcomers_top_five_before_and_after_an_epoch(arm):
    service = start_service(arm)

    service.record_events([make_event(f"reader{index}", "story") for index in range(60)], NOW)

    assert "story" in get_lists(service, ["newcomer"])[0]
    service.end_epoch(NOW)
    assert "story" in get_lists(service, ["another newcomer"])[0]


def test_one_user_cannot_make_an_item_trend():
    service = start_service("trending")

    for _ in range(3):
        service.record_events([make_event("bot", "spam")] * 60, NOW)
        assert "spam" not in get_lists(service, ["newcomer"], length=20)[0]
        service.end_epoch(NOW)


def test_view_steers_the_list_and_excludes_nothing():
    service = start_service("item_knn")

    service.record_events([make_event("ada", item_id, "view") for item_id in ("i0", "i1")], NOW)

    assert set(get_lists(service, ["ada"], length=20)[0]) == {f"i{item}" for item in range(20)}


def test_buy_again_offers_hit_items_without_being_asked_for_repeats():
    service = start_service("buy_again")

    service.record_events([make_event("ada", "i7", "purchase")], NOW)

    assert get_lists(service, ["ada"], length=1) == [["i7"]]


def test_newest_serves_items_from_their_publication_time_on():
    service = start_service("newest")
    publication_times = {"old": NOW - 9e6, "new": NOW - 60, "scheduled": NOW + 60}

    service.put_items(
        [make_item(key, published_at=time) for key, time in publication_times.items()]
    )

    assert get_lists(service, ["ada"], length=2) == [["new", "old"]]
    assert get_lists(service, ["ada"], length=2, now=NOW + 60) == [["scheduled", "new"]]


def test_new_item_is_explored_across_epochs_until_it_has_had_enough_impressions():
    service = start_service("popularity")
    service.put_items([make_item("arrival")])

    impression_counts = []
    for _ in range(5):
        lists = get_lists(service, [f"visitor{index}" for index in range(400)])
        impression_counts.append(sum("arrival" in item_ids for item_ids in lists))
        service.end_epoch(NOW)

    assert impression_counts[1] > 20
    assert sum(impression_counts) >= 100
    assert impression_counts[-1] == 0
