"""An arm that calls another recommender over HTTP. Each test has its own users."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.database import import_clustered_ratings
from tests.harness.installation import get_item_ids, make_click
from tests.harness.remote_recommender import (
    BLOCKED_USER,
    INVALID_RESPONSES,
    SLOW_BODY_USER,
    run_remote_recommender,
)
from tests.harness.waiting import wait_until

REMOTE_KEY = "test-remote-key"


@pytest.fixture(scope="module")
def server(module_installation):
    import_clustered_ratings(module_installation)
    module_installation.environment["ARMLANE_REMOTE_KEY_SHOP"] = REMOTE_KEY
    server = module_installation.serve("--arms", "popularity")
    server.put_items("i6", hidden=True)
    return server


@pytest.fixture
def timeout_seconds():
    return 30


@pytest.fixture(autouse=True)
def recommender(server, timeout_seconds):
    """A new recommender, which the arm `shop` calls for all users."""
    with run_remote_recommender() as recommender:
        settings = recommender.get_arm_settings(timeout_seconds)
        server.call("PUT", "/admin/arms", {"name": "shop", "settings": settings})
        server.pin_arm("shop")
        yield recommender


def assert_full_fallback(server, user_id):
    fallback_count = server.get_stats()["arms"]["shop"]["fallbacks"]
    recommendation = server.recommend(user_id, 5)
    assert recommendation["arm"] == "shop"
    assert recommendation["fallback"]
    assert len(recommendation["items"]) == 5
    assert server.get_stats()["arms"]["shop"]["fallbacks"] == fallback_count + 1


def test_request_has_the_filters_extra_candidates_and_the_key(server, recommender):
    server.recommend("ada", 3, exclude=["i9"])
    [request] = recommender.requests
    assert request.body == {"user_id": "ada", "n": 23, "placement": "default", "exclude": ["i9"]}
    assert request.authorization == f"Bearer {REMOTE_KEY}"


def test_repeated_hidden_and_unknown_items_are_dropped(server):
    recommendation = server.recommend("ada", 3)
    assert get_item_ids(recommendation) == ["i7", "i5", "i4"]
    assert not recommendation["fallback"]


def test_clicked_item_is_dropped(server):
    server.send_feedback({"user_id": "returning", "item_id": "i7"})
    assert get_item_ids(server.recommend("returning", 2)) == ["i5", "i4"]


def test_impression_and_hit_are_credited_to_the_arm(server):
    before = server.get_stats()["arms"]["shop"]
    server.send_feedback(make_click(server.recommend("clicker", 3)))
    after = server.get_stats()["arms"]["shop"]
    increases = {counter: after[counter] - before[counter] for counter in after}
    assert increases == {"served": 1, "hits": 1, "fallbacks": 0}


@pytest.mark.parametrize("user_id", INVALID_RESPONSES)
def test_invalid_response_uses_fallback(server, user_id):
    assert_full_fallback(server, user_id)


@pytest.mark.parametrize("timeout_seconds", [0.2])
@pytest.mark.parametrize("user_id", [BLOCKED_USER, SLOW_BODY_USER])
def test_timeout_uses_fallback(server, user_id):
    assert_full_fallback(server, user_id)


def test_key_is_not_logged_after_a_failure(server):
    server.recommend("server error")
    assert REMOTE_KEY not in server.process.read_log()


def test_blocked_call_does_not_delay_other_users(server, recommender):
    with ThreadPoolExecutor(1) as pool:
        blocked_request = pool.submit(server.recommend, BLOCKED_USER, 1)
        wait_until(lambda: recommender.requests)
        assert not server.recommend("bob", 1)["fallback"]
        assert not blocked_request.done()
        recommender.unblocked.set()
    assert not blocked_request.result()["fallback"]
