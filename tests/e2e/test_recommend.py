"""`POST /recommend` and its options, on every arm. No test here changes the items or the models."""

import socket
from collections import defaultdict
from statistics import fmean

import pytest

from tests.harness.arms import OFFLINE_ALGORITHMS
from tests.harness.data import make_clustered_ratings
from tests.harness.installation import get_item_ids
from tests.harness.ports import LOOPBACK
from tests.harness.scenarios import get_arms, make_item_ids, make_user_ids

USER_IDS = make_user_ids(80)
UNPERSONALISED_ARMS = {"random", "popularity", "average_rating", "trending", "newest"}
# One learns at the end of an epoch, and the others from purchases.
ARMS_THAT_IGNORE_LIVE_CLICKS = {"cluster_bandit", "buy_again", "bought_together"}


@pytest.fixture(scope="module")
def server(module_installation):
    """Cluster k is category ck. The items of the last cluster are not in the catalogue."""
    ratings = [*make_clustered_ratings(), ("imported", "007", 5), ("imported", "7", 1)]
    catalogue = [
        {"item_id": f"i{number}", "title": str(number), "categories": [f"c{number // 20}"]}
        for number in range(140)
    ]
    module_installation.import_rows(ratings)
    arms = ",".join(OFFLINE_ALGORITHMS)
    server = module_installation.serve("--arms", arms, "--case", 2, "--traffic-fraction", 1)
    server.call("PUT", "/items", catalogue)
    server.end_epoch()
    return server


def test_known_and_unknown_users_get_n_distinct_items_by_descending_score(server):
    for recommendation in server.recommend_all([*USER_IDS, "unknown"], n=7):
        scores = [item["score"] for item in recommendation["items"]]
        assert len(set(get_item_ids(recommendation))) == 7
        assert scores == sorted(scores, reverse=True)


def test_numeric_user_id_equals_its_digits(server):
    from_number = server.recommend(42)
    assert from_number["user_id"] == "42"
    assert from_number["arm"] == server.recommend("42")["arm"]


def test_item_ids_keep_their_leading_zeros(server):
    assert {"007", "7"} <= set(get_item_ids(server.recommend("unknown", 1000)))


def test_imported_history_is_excluded(server):
    assert {"007", "7"}.isdisjoint(get_item_ids(server.recommend("imported", 1000)))


def test_every_arm_fills_the_list_within_the_filters(server):
    recommendations = server.recommend_all(
        USER_IDS,
        n=9,
        categories=["c5", "c6", "absent"],
        exclude_categories=["c6"],
        exclude=["i100", 7],
    )
    assert set(get_arms(recommendations)) == set(OFFLINE_ALGORITHMS)
    for recommendation in recommendations:
        assert len(make_item_ids(101, 120).intersection(get_item_ids(recommendation))) == 9


def test_items_without_a_catalogue_entry_pass_a_category_exclusion(server):
    recommendation = server.recommend("unknown", 1000, exclude_categories=["c0"])
    assert make_item_ids(140, 160) <= set(get_item_ids(recommendation))


def test_unknown_candidates_come_after_known_ones(server):
    candidates = ["absent", "i159", "i21", "i21"]
    for recommendation in server.recommend_all(USER_IDS[::8], n=5, candidates=candidates):
        *known_ids, last_id = get_item_ids(recommendation)
        assert sorted(known_ids) == ["i159", "i21"]
        assert last_id == "absent"


def test_unknown_candidate_is_not_served_to_other_users(server):
    server.recommend("u0", candidates=["absent"])
    assert "absent" not in get_item_ids(server.recommend("unknown", 1000))


def test_empty_candidates_give_an_empty_list(server):
    assert server.recommend("u0", candidates=[])["items"] == []


def test_max_impressions_caps_the_repeats_of_an_ignored_item(server):
    options = {"candidates": ["i1"], "max_impressions": 2}
    lists = [get_item_ids(server.recommend("capped", **options)) for _ in range(3)]
    assert lists == [["i1"], ["i1"], []]


def test_user_who_dismissed_every_item_gets_an_empty_list(server):
    item_ids = get_item_ids(server.recommend("dismisser", 1000))
    server.send_feedback(
        [{"user_id": "dismisser", "item_id": item_id, "type": "dismiss"} for item_id in item_ids]
    )
    assert server.recommend("dismisser")["items"] == []


def test_clicks_change_the_next_list_of_every_personalised_arm(server):
    visitor_ids = make_user_ids(120, prefix="visitor-")
    server.send_feedback(
        [
            {"user_id": visitor_id, "item_id": item_id}
            for visitor_id in visitor_ids
            for item_id in ("i81", "i82", "i83")
        ]
    )
    cluster_item_counts = defaultdict(list)
    for recommendation in server.recommend_all(visitor_ids, n=4):
        cluster_items = make_item_ids(80, 100).intersection(get_item_ids(recommendation))
        cluster_item_counts[recommendation["arm"]].append(len(cluster_items))

    for arm in set(OFFLINE_ALGORITHMS) - UNPERSONALISED_ARMS - ARMS_THAT_IGNORE_LIVE_CLICKS:
        assert fmean(cluster_item_counts[arm]) > 2, arm  # a random list would have 0.4


def test_client_that_half_closes_its_connection_gets_the_response(server):
    with socket.create_connection((LOOPBACK, server.port), timeout=10) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: shop\r\n\r\n")
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")
