"""Steps and observations that several end-to-end tests share."""

from typing import NamedTuple

from tests.harness.installation import make_click


class ApiError(NamedTuple):
    status: int
    code: str
    field: str | None = None


def get_error(response):
    assert response.is_error, response.text
    error = response.json()["error"]
    return ApiError(status=response.status_code, code=error["code"], field=error["field"])


def make_user_ids(count, prefix="u"):
    """With the default prefix, the first 240 are the users of the clustered ratings."""
    return [f"{prefix}{number}" for number in range(count)]


def make_item_ids(start, stop):
    """Return a set of ids of the clustered ratings, whose clusters are 20 consecutive items."""
    return {f"i{number}" for number in range(start, stop)}


def get_arms(recommendations):
    return [recommendation["arm"] for recommendation in recommendations]


def get_failing_checks(report):
    return {check["name"] for check in report["health"] if not check["ok"]}


def send_clicks(server, recommendations, click_rates, rng):
    """Click each recommendation with the probability of its arm, and return those clicked."""
    clicked = [
        recommendation
        for recommendation in recommendations
        if rng.random() < click_rates[recommendation["arm"]]
    ]
    server.send_feedback([make_click(recommendation) for recommendation in clicked])
    return clicked


def click_arm(server, recommendations, arm):
    """Click every recommendation of `arm`, and no other."""
    server.send_feedback([make_click(each) for each in recommendations if each["arm"] == arm])


def run_epoch(server, user_ids, click_rates, rng):
    """Serve each user once, send clicks, and settle the epoch. Return the recommendations."""
    recommendations = server.recommend_all(user_ids)
    send_clicks(server, recommendations, click_rates, rng)
    server.end_epoch(settle=True)
    return recommendations
