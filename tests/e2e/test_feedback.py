"""`POST /feedback`: attribution, and its effect on later lists. Each test has its own users."""

import json
import time

import pytest

from tests.harness.arms import OFFLINE_ALGORITHMS
from tests.harness.database import import_clustered_ratings
from tests.harness.installation import get_item_ids, make_click
from tests.harness.scenarios import get_arms, make_user_ids
from tests.harness.waiting import wait_until

before_and_after_retraining = pytest.mark.parametrize(
    "is_retrained", [False, True], ids=["live", "retrained"]
)


@pytest.fixture(scope="module")
def server(module_installation):
    import_clustered_ratings(module_installation)
    arms = ",".join(OFFLINE_ALGORITHMS)
    return module_installation.serve("--arms", arms, "--case", 2, "--traffic-fraction", 1)


@before_and_after_retraining
@pytest.mark.parametrize("event_type", ["click", "purchase", "dismiss", "rating"])
def test_every_arm_excludes_an_item_with_feedback(server, event_type, is_retrained):
    # The epoch, and so the assignment, depends on the test order. One of 18 arms gets none of
    # 340 users with probability 18 * (17/18)**340 < 1e-7.
    user_ids = make_user_ids(340, prefix=f"{event_type}-{is_retrained}-")
    event = {"item_id": "i3", "type": event_type, "value": 1}
    server.send_feedback([event | {"user_id": user_id} for user_id in user_ids])
    if is_retrained:
        server.end_epoch()

    recommendations = server.recommend_all(user_ids, n=1000)
    assert set(get_arms(recommendations)) == set(OFFLINE_ALGORITHMS)
    repeating_arms = {each["arm"] for each in recommendations if "i3" in get_item_ids(each)}
    assert repeating_arms == ({"buy_again"} if event_type in {"click", "purchase"} else set())


@before_and_after_retraining
def test_repeats_allows_purchases_but_not_dismissals_or_low_ratings(server, is_retrained):
    user_id = f"repeat-buyer-{is_retrained}"
    events = [
        {"item_id": "i1", "type": "purchase"},
        {"item_id": "i2", "type": "purchase"},
        {"item_id": "i2", "type": "dismiss"},
        {"item_id": "i3", "type": "rating", "value": 1},
    ]
    server.send_feedback([event | {"user_id": user_id} for event in events])
    if is_retrained:
        server.end_epoch()

    recommendation = server.recommend(user_id, candidates=["i1", "i2", "i3"], repeats=True)
    assert get_item_ids(recommendation) == ["i1"]


@pytest.mark.parametrize("user_id", ["u0", "u1", "u2"])
def test_later_pages_repeat_no_item_across_feedback_and_retraining(server, user_id):
    pages = [server.recommend(user_id)]
    for _ in range(2):
        assert server.send_feedback(make_click(pages[-1]))["attributed"] == 1
        server.end_epoch()
        pages.append(server.recommend(user_id, after=pages[-1]["recommendation_id"]))
    assert len({item_id for page in pages for item_id in get_item_ids(page)}) == 30


def test_retried_event_is_a_duplicate(server):
    click = make_click(server.recommend("retrier"), event_id="retried")
    first_receipt = server.send_feedback(click)
    second_receipt = server.send_feedback(click)
    assert first_receipt == {"accepted": 1, "duplicates": 0, "attributed": 1, "rejected": []}
    assert second_receipt == {"accepted": 0, "duplicates": 1, "attributed": 0, "rejected": []}


def test_impression_with_several_events_is_one_hit(server):
    hit_count = server.get_total("hits")
    recommendation = server.recommend("frequent-clicker")
    purchase = make_click(recommendation, type="purchase")
    server.send_feedback(make_click(recommendation))
    assert server.send_feedback([purchase, purchase])["accepted"] == 2
    assert server.get_total("hits") == hit_count + 1


@pytest.mark.parametrize(
    ("fields", "expected_attributed", "expected_hits"),
    [
        ({"recommendation_id": None}, 1, 1),
        ({"type": "rating", "value": 4}, 1, 1),
        ({"type": "rating", "value": 3.5}, 1, 0),
        ({"type": "dismiss"}, 1, 0),
        ({"recommendation_id": "invented"}, 0, 0),
        ({"user_id": "another user"}, 0, 0),
        ({"item_id": "not recommended"}, 0, 0),
        ({"timestamp": "2020-01-01T00:00:00"}, 0, 0),
    ],
    ids=str,
)
def test_only_a_positive_event_on_a_recommended_item_is_a_hit(
    server, fields, expected_attributed, expected_hits
):
    hit_count = server.get_total("hits")
    recommendation = server.recommend(user_id=json.dumps(fields))
    receipt = server.send_feedback(make_click(recommendation, **fields))
    assert receipt["accepted"] == 1
    assert receipt["attributed"] == expected_attributed
    assert server.get_total("hits") == hit_count + expected_hits


def test_attribution_window_outlasts_its_epoch(server):
    recommendation = server.recommend("late-clicker")
    server.end_epoch()
    click = make_click(recommendation, timestamp=time.time())
    assert server.send_feedback(click)["attributed"] == 1


def test_settling_closes_the_attribution_windows_of_earlier_epochs(server):
    recommendation = server.recommend("settled-clicker")
    server.end_epoch()
    server.end_epoch(settle=True)
    assert server.send_feedback(make_click(recommendation))["attributed"] == 0


def test_attribution_window_closes_after_attribution_seconds(embedded):
    embedded.settings["attribution_seconds"] = 0.2
    server = embedded.serve()
    server.put_items("lamp")
    click = make_click(server.recommend("ada"))
    wait_until(lambda: server.send_feedback(click)["attributed"] == 0)


def test_batch_accepts_its_valid_events_and_lists_the_invalid_ones(server):
    valid_event = {"user_id": "batch-sender", "item_id": "i1"}
    events = [valid_event, {"user_id": "batch-sender"}, valid_event | {"type": "like"}, 7]
    receipt = server.send_feedback(events)
    assert receipt["accepted"] == 1
    assert [rejection["index"] for rejection in receipt["rejected"]] == [1, 2, 3]
    assert receipt["rejected"][0]["reason"].startswith("item_id: ")


def test_empty_batch_is_accepted(server):
    assert server.send_feedback([])["accepted"] == 0
