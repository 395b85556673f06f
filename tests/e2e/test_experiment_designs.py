"""A shop's experiments, one after the other on one server."""

from types import SimpleNamespace

import pytest

from tests.harness.installation import ADMIN_KEY, get_item_ids, make_click
from tests.harness.scenarios import get_arms, make_user_ids

USER_IDS = make_user_ids(80)
POPULAR_ITEM_IDS = [f"popular{number}" for number in range(5)]


def make_order(event_type, user_id, value, item_id="gift card"):
    return {"user_id": user_id, "item_id": item_id, "type": event_type, "value": value}


def run_revenue_experiment(server):
    """Everyone spends 100 outside the lists, and the users of `random` return it."""
    body = {"arms": ["popularity", "random"], "reward": "revenue"}
    experiment = server.call("POST", "/admin/experiments", body)
    arms = get_arms(server.recommend_all(USER_IDS))
    server.send_feedback([make_order("purchase", user_id, 100) for user_id in USER_IDS])
    returning_ids = [user for user, arm in zip(USER_IDS, arms, strict=True) if arm == "random"]
    server.send_feedback([make_order("refund", user_id, 100) for user_id in returning_ids])
    open_report = server.get_report()
    shares = server.end_epoch(settle=True)["shares"]
    return SimpleNamespace(
        experiment=experiment, shares=shares, open_report=open_report, report=server.get_report()
    )


def run_interleaved_experiment(server):
    """New users click every popular item that they see."""
    body = {"arms": ["random", "popularity"], "design": "interleaved"}
    server.call("POST", "/admin/experiments", body)
    recommendations = server.recommend_all(make_user_ids(80, prefix="new"), n=4)
    clicks = [
        make_click(recommendation, item_id=item_id)
        for recommendation in recommendations
        for item_id in get_item_ids(recommendation)
        if item_id in POPULAR_ITEM_IDS
    ]
    server.send_feedback(clicks)
    server.end_epoch(settle=True)
    return SimpleNamespace(recommendations=recommendations, report=server.get_report())


@pytest.fixture(scope="module")
def scenario(module_installation):
    server = module_installation.serve("--arms", "trending,popularity")
    server.put_items(*range(500))
    earlier_orders = [
        make_order("purchase", buyer_id, 30, item_id)
        for buyer_id in make_user_ids(100, prefix="buyer")
        for item_id in POPULAR_ITEM_IDS
    ]
    server.send_feedback(earlier_orders)
    server.end_epoch()
    return SimpleNamespace(
        server=server,
        revenue=run_revenue_experiment(server),
        interleaved=run_interleaved_experiment(server),
    )


def test_one_call_starts_an_even_test_of_the_chosen_arms(scenario):
    assert scenario.revenue.shares == {"trending": 0, "popularity": 0.5, "random": 0.5}
    assert list(scenario.revenue.report["arms"]) == ["popularity", "random"]


def test_cap_defaults_to_earlier_spending(scenario):
    assert scenario.revenue.experiment["value_cap"] == 150


def test_refunded_purchase_counts_for_nothing(scenario):
    report = scenario.revenue.report
    rates = {name: arm["rate"] for name, arm in report["arms"].items()}
    assert rates == pytest.approx({"popularity": 100, "random": 0})
    assert report["verdict"]["arm"] == "popularity"


def test_figures_are_side_by_side_before_any_outcome_is_final(scenario):
    arm = scenario.revenue.open_report["arms"]["popularity"]
    figures = [arm[name] for name in ("click_rate", "conversion_rate", "revenue_per_user")]
    assert (arm["users"], figures) == (0, pytest.approx([0, 1, 100]))
    assert arm["fallback_rate"] == arm["fallbacks"] / arm["served"]


def test_report_command_shows_the_figures(scenario, module_installation):
    output = " ".join(module_installation.run("report", "--experiment", 2).stdout.split())
    assert "Click rate Conversion Revenue per user (goal) Fallbacks" in output


def test_interleaving_finds_the_arm_whose_items_are_clicked(scenario):
    report = scenario.interleaved.report
    assert set(get_arms(scenario.interleaved.recommendations)) == {"interleaved"}
    assert [arm["users"] for arm in report["arms"].values()] == [80, 80]
    assert report["verdict"]["arm"] == "popularity"


@pytest.mark.parametrize("experiment_number", [2, 3])
def test_dashboard_renders_each_design(scenario, experiment_number):
    http = scenario.server.http
    http.post("/dashboard/sign-in", data={"key": ADMIN_KEY})
    response = http.get("/dashboard/experiments", params={"experiment": experiment_number})
    assert "popularity wins" in response.text


def test_planning_gives_the_days_until_a_verdict(scenario):
    query = {"lift": 0.2, "base_rate": 0.03, "users_per_day": 5000}
    estimate = scenario.server.call("GET", "/admin/experiments/plan", **query)
    assert 7 < estimate["days"] < 28
