"""`/items`, and the effect of the catalogue on lists. Each test has its own items."""

import time

import pytest

from armlane.client import Client
from armlane.errors import InputError
from tests.harness.database import import_clustered_ratings
from tests.harness.installation import API_KEY, get_item_ids, make_click
from tests.harness.scenarios import make_user_ids
from tests.harness.waiting import wait_until

SPECIAL_CHARACTERS = "a&b+c/é'; --"


@pytest.fixture(scope="module")
def server(module_installation):
    import_clustered_ratings(module_installation)
    return module_installation.serve("--arms", "popularity,mf")


@pytest.fixture
def client(server):
    with Client(server.url, API_KEY) as client:
        yield client


def is_served(server, item_id):
    return item_id in get_item_ids(server.recommend("visitor", 1000))


def test_put_counts_created_and_updated_items(server):
    server.put_items("counted")
    reply = server.put_items("counted", "new", title="Lamp")
    assert reply == {"created": 1, "updated": 1, "created_ids": ["new"]}


def test_patch_updates_known_item_and_rejects_mistyped_id(server):
    server.put_items("priced", properties={"price": 5, "brand": "Acme", "sale": True})
    changes = {"properties": {"price": 6, "sale": None}}
    reply = server.call(
        "PATCH", "/items", [{"item_id": "pricd"} | changes, {"item_id": "priced"} | changes]
    )
    [item] = server.call("GET", "/items", item_id=["priced", "pricd"])["items"]
    assert reply["updated"] == 1
    assert [rejection["index"] for rejection in reply["rejected"]] == [0]
    assert item["properties"] == {"price": 6, "brand": "Acme"}
    assert not is_served(server, "pricd")


def test_item_is_not_served_before_its_publication(server):
    server.put_items("embargoed", published_at="2900-01-01T00:00:00Z")
    assert not is_served(server, "embargoed")
    server.put_items("embargoed", published_at="2020-01-01T00:00:00Z")
    assert is_served(server, "embargoed")


def test_hidden_item_stays_hidden_after_an_update_and_retraining(server):
    server.put_items("hidden", hidden=True)
    server.put_items("hidden", title="Tinsel")
    server.end_epoch()
    assert not is_served(server, "hidden")


def test_unhidden_item_is_served_at_once(server):
    server.put_items("seasonal", hidden=True)
    server.end_epoch()
    server.put_items("seasonal", hidden=False)
    assert is_served(server, "seasonal")


def test_deleted_item_is_not_served_after_retraining(server):
    item_id = f"deleted {SPECIAL_CHARACTERS}"
    server.put_items(item_id)
    assert is_served(server, item_id)
    assert server.call("DELETE", "/items", item_id=item_id) == {"deleted": 1}
    server.end_epoch()
    assert not is_served(server, item_id)


def test_new_item_matches_its_category_before_retraining(server):
    server.put_items("categorised", categories=["arrivals"])
    assert get_item_ids(server.recommend("u0", categories=["arrivals"])) == ["categorised"]


def test_new_item_ends_a_tenth_of_the_lists_before_retraining(server):
    server.end_epoch()  # so that the items of other tests are no longer new
    server.put_items("explored")
    recommendations = server.recommend_all(make_user_ids(200) * 2, n=10)
    last_item_ids = [get_item_ids(recommendation)[-1] for recommendation in recommendations]
    # Binomial(400, 0.1) is outside this range with probability below 1e-8.
    assert 10 <= last_item_ids.count("explored") <= 80


def test_item_is_served_until_it_expires(server):
    server.put_items("expiring", expires_at=time.time() + 3600)
    assert is_served(server, "expiring")
    expires_at = time.time() + 0.5
    server.put_items("expiring", expires_at=expires_at)
    wait_until(lambda: not is_served(server, "expiring"))
    assert time.time() >= expires_at


def test_pages_list_every_item_once(server):
    item_ids = [f"listed-{number:03}" for number in range(140)]
    server.put_items(*item_ids)
    pages = [server.call("GET", "/items", limit=50)]
    while cursor := pages[-1]["next"]:
        pages.append(server.call("GET", "/items", limit=50, after=cursor))

    listed_ids = [item["item_id"] for page in pages for item in page["items"]]
    assert len(pages) == 3
    assert sorted(item_id for item_id in listed_ids if item_id.startswith("listed-")) == item_ids


def test_item_details_round_trip_with_special_characters(server, client):
    item = {
        "item_id": SPECIAL_CHARACTERS,
        "title": "<b>",
        "categories": ["tools", SPECIAL_CHARACTERS],
        "properties": {"sizes": [1, None]},
    }
    assert client.put_items([item])["created"] == 1

    [served_item] = client.recommend("u0", categories=[SPECIAL_CHARACTERS], details=True)["items"]
    [stored_item] = server.call("GET", "/items", item_id=[SPECIAL_CHARACTERS, "absent"])["items"]
    assert served_item == item | {"score": served_item["score"]}
    assert stored_item == item | {"hidden": False, "published_at": None, "expires_at": None}


def test_user_id_with_special_characters_is_attributed_merged_and_erased(server, client):
    visitor_id = f"visitor {SPECIAL_CHARACTERS}"
    user_id = f"user {SPECIAL_CHARACTERS}"
    click = make_click(client.recommend(visitor_id), event_id=SPECIAL_CHARACTERS)
    assert client.feedback([click])["attributed"] == 1
    assert client.merge(visitor_id, user_id) == 1
    assert server.call("DELETE", "/admin/users", user_id=user_id)["feedback"] == 1


def test_client_reports_rejections_by_index_across_batches(client):
    click = make_click(client.recommend("batch-sender"), event_id="repeated")
    receipt = client.feedback([click] * 5000 + [{}])
    assert receipt["attributed"] == 1
    assert [rejection["index"] for rejection in receipt["rejected"]] == [5000]


def test_client_raises_the_code_and_field_of_a_rejected_request(client):
    with pytest.raises(InputError) as raised:
        client.recommend("ada", 0)
    assert raised.value.code == "invalid_input"
    assert raised.value.field == "n"
