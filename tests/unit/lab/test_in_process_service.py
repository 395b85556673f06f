from math import inf

import numpy as np
import pytest

from armlane.data.catalogue import ItemDetails, ItemRecord
from armlane.data.events import Event, Interaction
from armlane.errors import InputError
from armlane.lab.in_process_service import InProcessService
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.serving.requests import RecommendationRequest
from armlane.stats.counts import Totals

NOW = 1_800_000_000
ATTRIBUTION_SECONDS = 100


def make_item(item_id, expires_at=inf):
    return ItemRecord(item_id, expires_at, ItemDetails(title=None, categories=[], properties={}))


def make_service(**settings):
    """Return a trained service, whose items are lamp, tent and mug in order of popularity."""
    config = RoutingConfig(**{"arms": ["popularity"], "new_item_share": 0} | settings)
    service = InProcessService(config, np.random.default_rng(0), ATTRIBUTION_SECONDS)
    service.put_items([make_item(item_id) for item_id in ("mug", "tent", "lamp")])
    clicks = [
        Interaction(f"user-{number}", item_id, "click", 1.0)
        for item_id, click_count in {"lamp": 5, "tent": 3, "mug": 1}.items()
        for number in range(click_count)
    ]
    service.import_interactions([clicks])
    service.end_epoch(NOW)
    return service


def get_impression(service, user_id="ada", list_length=2):
    [result] = service.recommend([RecommendationRequest(user_id, list_length)], NOW)
    return result.impression


def make_click(item_id, recommendation_id=None, user_id="ada"):
    return Event("", user_id, item_id, "click", None, 1.0, NOW, recommendation_id)


def get_hit_count(service):
    return service.get_totals()["popularity"].hits


def test_untrained_service_serves_fallback(rng):
    service = InProcessService(RoutingConfig(), rng)
    service.put_items([make_item("lamp")])
    impression = get_impression(service)
    assert impression.epoch == 1
    assert impression.item_ids == ["lamp"]
    assert impression.is_fallback


def test_imported_history_trains_arms():
    impression = get_impression(make_service(), list_length=3)
    assert impression.item_ids == ["lamp", "tent", "mug"]
    assert impression.get_sources() == ["popularity"] * 3


def test_event_affects_next_request_of_same_epoch():
    service = make_service()
    service.record_events([make_click("lamp")], NOW)
    assert get_impression(service).item_ids == ["tent", "mug"]


def test_item_edit_affects_next_request_of_same_epoch():
    service = make_service()
    service.put_items([make_item("lamp", expires_at=0)])
    assert get_impression(service).item_ids == ["tent", "mug"]


def test_events_train_next_epoch():
    service = make_service()
    service.record_events([make_click("mug", user_id=f"new-{n}") for n in range(9)], NOW)
    assert get_impression(service).item_ids == ["lamp", "tent"]
    service.end_epoch(NOW)
    assert get_impression(service).item_ids == ["mug", "lamp"]


def test_events_before_and_after_retraining_both_affect_requests():
    service = make_service()
    service.record_events([make_click("lamp")], NOW)
    service.end_epoch(NOW)
    service.record_events([make_click("tent")], NOW)
    assert get_impression(service).item_ids == ["mug"]


def test_impression_with_two_clicks_is_one_hit():
    service = make_service()
    impression = get_impression(service)
    service.record_events([make_click(item, impression.id) for item in ("lamp", "tent")], NOW)
    assert service.get_totals() == {"popularity": Totals(served=1, hits=1, fallbacks=0)}


def test_event_without_recommendation_id_is_attributed_by_user_and_item():
    service = make_service()
    get_impression(service)
    service.record_events([make_click("mug"), make_click("lamp", user_id="bob")], NOW)
    assert get_hit_count(service) == 0
    service.record_events([make_click("lamp")], NOW)
    assert get_hit_count(service) == 1


@pytest.mark.parametrize(("settle", "expected_hit_count"), [(False, 1), (True, 0)])
def test_click_in_later_epoch_counts_unless_settled(settle, expected_hit_count):
    service = make_service()
    impression = get_impression(service)
    service.end_epoch(NOW, settle=settle)
    service.record_events([make_click("lamp", impression.id)], NOW)
    assert get_hit_count(service) == expected_hit_count


def test_click_after_attribution_window_is_no_hit():
    service = make_service()
    impression = get_impression(service)
    service.record_events([make_click("lamp", impression.id)], NOW + ATTRIBUTION_SECONDS + 1)
    assert get_hit_count(service) == 0


def test_hits_move_traffic_to_their_arm():
    service = make_service(arms=["popularity", "random"])
    impressions = [get_impression(service, f"new-{number}") for number in range(100)]
    clicks = [
        make_click(impression.item_ids[0], user_id=impression.user_id)
        for impression in impressions
        if impression.arm == "random"
    ]
    service.record_events(clicks, NOW)
    assert service.end_epoch(NOW).allocation.shares["random"] > 0.9


def test_holdout_users_are_counted_separately():
    service = make_service(holdout=0.5)
    service.recommend([RecommendationRequest(str(number), 1) for number in range(5000)], NOW)
    served = {arm: totals.served for arm, totals in service.get_totals().items()}
    assert served == pytest.approx({"popularity": 2500, "holdout": 2500}, rel=0.05)


def test_unknown_placement_is_rejected():
    with pytest.raises(InputError, match="checkout"):
        make_service().recommend([RecommendationRequest("ada", 1, placement="checkout")], NOW)


def test_remote_arm_is_rejected(rng):
    settings = {"legacy": {"algorithm": "remote", "url": "http://127.0.0.1:1/"}}
    with pytest.raises(InputError, match="legacy"):
        InProcessService(RoutingConfig(arms=["legacy"], arm=settings), rng)
