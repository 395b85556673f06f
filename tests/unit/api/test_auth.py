from unittest.mock import Mock

import pytest
from starlette.exceptions import HTTPException

from armlane.api.auth import RateLimiter

pytestmark = pytest.mark.anyio

CALL_LIMIT = 600


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/openapi.json", "/docs", "/client.js"])
async def test_public_path_needs_no_key(http, path):
    del http.headers["Authorization"]
    assert (await http.get(path)).status_code == 200


@pytest.mark.parametrize("path", ["/recommend", "/tokens", "/admin/epochs", "/unknown"])
@pytest.mark.parametrize("authorization", ["", "admin-key", "Basic admin-key", "Bearer wrong"])
async def test_missing_or_wrong_key_gets_401(http, path, authorization):
    response = await http.post(path, headers={"Authorization": authorization})
    assert response.status_code == 401
    assert response.json()["error"]["code"] == "unauthenticated"
    assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("path", ["/recommend", "/tokens"])
@pytest.mark.parametrize("authorization", ["Bearer api-key", "bearer api-key", "Bearer admin-key"])
async def test_either_key_is_accepted_outside_admin_paths(http, path, authorization):
    headers = {"Authorization": authorization}
    assert (await http.post(path, json={"user_id": "ada"}, headers=headers)).status_code == 200


async def test_api_key_is_forbidden_on_admin_path(http, services):
    response = await http.post("/admin/epochs", headers={"Authorization": "Bearer api-key"})
    assert response.status_code == 403
    assert response.json()["error"]["code"] == "forbidden"
    services.admin.end_epoch.assert_not_called()


@pytest.mark.parametrize("path", ["/tokens", "/users/merge", "/admin/epochs"])
async def test_token_is_forbidden_outside_browser_paths(http, token_headers, path):
    assert (await http.post(path, headers=token_headers)).status_code == 403


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/recommend", {"user_id": "bob"}),
        ("/similar", {"user_id": "bob", "item_id": "lamp"}),
        ("/feedback", {"user_id": "bob", "item_id": "lamp"}),
        ("/feedback", [{"user_id": user_id, "item_id": "lamp"} for user_id in ("ada", "bob")]),
    ],
)
async def test_token_cannot_act_for_another_user(http, token_headers, path, body):
    assert (await http.post(path, json=body, headers=token_headers)).status_code == 403


async def test_token_supplies_omitted_user_id(http, token_headers):
    response = await http.post("/similar", json={"item_id": "lamp"}, headers=token_headers)
    assert response.json()["user_id"] == "ada"


async def test_token_cannot_name_unknown_item(http, token_headers):
    event = {"user_id": "ada", "item_id": "invented"}
    assert (await http.post("/feedback", json=event, headers=token_headers)).status_code == 403


async def test_event_id_from_token_gets_user_namespace(http, token_headers, services):
    event = {"user_id": "ada", "item_id": "lamp", "event_id": "order-7"}
    await http.post("/feedback", json=event, headers=token_headers)
    [stored_event] = services.feedback.record_events.call_args.args[0]
    assert stored_event.event_id == "browser:ada:order-7"


async def test_token_over_call_limit_gets_429(http, token_headers):
    responses = [
        await http.post("/recommend", json={"user_id": "ada"}, headers=token_headers)
        for _ in range(CALL_LIMIT + 1)
    ]
    assert [response.status_code for response in responses] == [200] * CALL_LIMIT + [429]
    assert responses[-1].json()["error"]["code"] == "rate_limited"


@pytest.fixture
def clock():
    """15 seconds into a minute."""
    return Mock(return_value=6015.0)


@pytest.fixture
def exhausted_limiter(clock):
    limiter = RateLimiter(clock)
    for _ in range(CALL_LIMIT):
        limiter.count_call("ada")
    return limiter


def test_retry_after_is_time_until_next_minute(exhausted_limiter):
    with pytest.raises(HTTPException) as raised:
        exhausted_limiter.count_call("ada")
    assert raised.value.headers == {"Retry-After": "45"}


def test_rate_limit_is_per_user(exhausted_limiter):
    exhausted_limiter.count_call("bob")


def test_rate_limit_resets_in_next_minute(exhausted_limiter, clock):
    clock.return_value += 45
    exhausted_limiter.count_call("ada")
