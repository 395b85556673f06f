"""Installations that earlier releases stored, opened by this one."""

import json

import pytest

from tests.harness.installation import get_item_ids, make_click
from tests.stored.archives import extract_installation, select_expected_fields


def restore_into_postgresql(installation, request):
    installation.settings["database_url"] = request.getfixturevalue("postgres").create_database()
    installation.run("restore", "armlane.backup")


def assert_items_and_exports_match(installation, server, expected):
    actual = {
        "items": server.call("GET", "/items")["items"],
        "feedback": installation.export_rows("feedback"),
        "recommendations": installation.export_rows("recommendations"),
    }
    for name, rows in actual.items():
        assert select_expected_fields(rows, expected[name]) == expected[name], name


def assert_arm_results_match(actual_arms, expected_arms):
    """Compare the stored counts. Rates and lifts are estimates, which each release computes."""
    for field in ("served", "hits", "fallbacks", "users"):
        actual = {arm: results[field] for arm, results in actual_arms.items()}
        expected = {arm: results[field] for arm, results in expected_arms.items()}
        assert actual == expected, field


def assert_placement_matches(server, placement, expected):
    def get(path, **query):
        return server.call("GET", f"/admin/{path}", placement=placement, **query)

    assert get("stats")["arms"] == expected["stats"]["arms"]
    actual = {
        "lifecycle": get("lifecycle"),
        "arms": get("arms"),
        "experiments": get("experiments"),
        "epochs": get("epochs", before=expected["stats"]["epoch"] + 1),
    }
    for name, response in actual.items():
        assert select_expected_fields(response, expected[name]) == expected[name], name
    for number, report in enumerate(expected["reports"], start=1):
        assert_arm_results_match(get("report", experiment=number)["arms"], report["arms"])


@pytest.mark.parametrize("is_restored", [False, True], ids=["in_place", "restored"])
def test_schema_0001_installation_opens_without_loss(is_restored, embedded, request):
    expected = extract_installation("0001", embedded.directory)
    embedded.settings |= {"arms": "popularity,item_knn", "holdout": 0.2, "follow_up_epochs": 1}
    if is_restored:
        embedded.run("backup", "armlane.backup")
        restore_into_postgresql(embedded, request)

    server = embedded.serve()

    assert server.get_stats()["arms"] == expected["stats"]
    assert server.get_lifecycle()["case"] == 2
    for number, expected_arms in enumerate(expected["reports"], start=1):
        assert_arm_results_match(server.get_report(experiment=number)["arms"], expected_arms)
    assert_items_and_exports_match(embedded, server, expected)
    assert not server.recommend("u1", 1)["fallback"]


@pytest.mark.parametrize("is_restored", [False, True], ids=["in_place", "restored"])
def test_schema_0002_installation_opens_without_loss(is_restored, embedded, request):
    expected = extract_installation("0002", embedded.directory)
    if is_restored:
        restore_into_postgresql(embedded, request)

    server = embedded.serve()

    for placement, expected_responses in expected["placements"].items():
        assert_placement_matches(server, placement, expected_responses)
    assert_items_and_exports_match(embedded, server, expected)
    assert (
        json.loads(embedded.run("evaluate", "--json").stdout).keys() == expected["evaluate"].keys()
    )


def test_upgraded_installation_refits_its_models_and_keeps_counting(embedded):
    expected = extract_installation("0002", embedded.directory)
    stored_arms = expected["placements"]["default"]["stats"]["arms"]
    stored_hit_count = sum(arm["hits"] for arm in stored_arms.values())
    server = embedded.serve()

    server.pin_arm("mix")
    recommendation = server.recommend("u3", 5)
    server.send_feedback(make_click(recommendation))

    assert recommendation["arm"] == "mix"
    assert not recommendation["fallback"]
    assert server.list_epochs()[0]["failures"] == {}
    assert server.get_total("hits") == stored_hit_count + 1
    hidden_deleted_and_dismissed = {"i2", "i4", "i8"}
    assert hidden_deleted_and_dismissed.isdisjoint(get_item_ids(server.recommend("u3", 100)))
