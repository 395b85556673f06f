"""Rules, pages and batches on two replicas of one installation."""

import csv
import io

import polars as pl
import pytest

from armlane.client import Client
from tests.harness.installation import ADMIN_KEY, Installation, get_item_ids
from tests.harness.servers import RedisServer

SETTINGS = """
arms = ["popularity"]
new_item_share = 0
placement = { email = {}, similar = { arms = [] } }
"""
CHEAP_RULE = {"name": "cheap", "filter": {"price": {"lte": 4}}}


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """Item k has k users and the price k, so the most popular items are the dearest."""
    directory = tmp_path_factory.mktemp("merchandising")
    (directory / "armlane.toml").write_text(SETTINGS)
    with RedisServer() as redis, Installation(directory, redis_url=redis.url) as installation:
        installation.import_rows([(f"u{k}", item) for item in range(1, 9) for k in range(item)])
        yield installation


@pytest.fixture(scope="module")
def server(installation):
    server = installation.serve()
    items = [{"item_id": item, "properties": {"price": item}} for item in range(1, 9)]
    server.call("PUT", "/items", items)
    server.call("PUT", "/admin/rules", {"rules": [CHEAP_RULE]}, placement="email")
    return server


@pytest.fixture(scope="module")
def replica(installation, server):
    """It starts from an epoch whose snapshot is later than the stored rules."""
    server.end_epoch()
    return installation.serve(command="api")


def test_new_process_loads_the_stored_rules(replica):
    assert get_item_ids(replica.recommend("ada", 2, placement="email")) == ["4", "3"]


def test_stock_change_holds_on_another_replica_from_the_reply_on(server, replica):
    for in_stock in (True, False) * 5:
        server.put_items("5", properties={"in_stock": in_stock})
        reply = replica.recommend("ada", filter={"in_stock": True})
        assert get_item_ids(reply) == ["5"] * in_stock


def test_rule_change_holds_on_another_replica_and_is_logged(server, replica):
    campaign = {"pins": [{"item_id": "1", "position": 1}], "starts_at": "2020-01-01T00:00:00Z"}
    with Client(str(server.http.base_url), ADMIN_KEY) as client:
        client.put_rules("default", [campaign], reason="Start")
        assert get_item_ids(replica.recommend("ada", 2)) == ["1", "8"]
        client.put_rules("default", [], reason="End")
        assert get_item_ids(replica.recommend("ada", 2)) == ["8", "7"]
    changes = replica.call("GET", "/admin/rules/changes")
    assert [(change["reason"], change["rules"]) for change in changes] == [
        ("End", []),
        ("Start", [campaign]),
    ]


def test_stored_rule_with_an_unknown_property_is_refused(server):
    response = server.http.put("/admin/rules", json={"rules": [{"filter": {"colour": "red"}}]})
    assert response.json()["error"]["field"] == "rules.0.filter.colour"


def test_page_has_no_item_twice(server):
    lists = [{"placement": "default", "n": 5}, {"placement": "email", "n": 2}]
    page = server.call("POST", "/page", {"user_id": "ada", "lists": lists})
    assert [get_item_ids(reply) for reply in page["lists"]] == [list("87654"), list("32")]


def test_untracked_list_and_refused_page_are_not_counted(server):
    served_count = server.get_total("served")
    server.recommend("crawler", track=False)
    lists = [{"placement": "default"}, {"placement": "absent"}]
    response = server.http.post("/page", json={"user_id": "ada", "lists": lists})
    assert response.json()["error"]["field"] == "lists.1.placement"
    assert server.get_total("served") == served_count


def test_batch_writes_every_user_with_the_rules_of_the_placement(installation, server):
    output = installation.run("batch", "--n", 1, "--placement", "email").stdout
    rows = [(row["user_id"], row["item_id"]) for row in csv.DictReader(io.StringIO(output))]
    # User k has every item above k, so u0 has no item left.
    assert rows == [(f"u{k}", str(min(k, 4))) for k in range(1, 8)]


def test_click_on_a_tracked_batch_is_attributed(installation, server):
    users = installation.write_csv("users.csv", [["user_id"], ["reader"], ["reader"]])
    installation.run("batch", "--n", 2, "--users", users, "--track", "--output", "lists.parquet")
    rows = pl.read_parquet(installation.directory / "lists.parquet")
    assert rows["rank"].to_list() == [1, 2]
    click = rows.select("user_id", "item_id", "recommendation_id").row(0, named=True)
    assert server.send_feedback(click)["attributed"] == 1
