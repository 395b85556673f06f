"""Keys, browser tokens and cross-origin requests. Each test has its own users."""

import json

import httpx
import pytest

from tests.harness.installation import API_KEY, make_auth_headers
from tests.harness.scenarios import ApiError, get_error
from tests.harness.waiting import wait_until

HEALTH_PATHS = {"/healthz", "/readyz"}
BROWSER_PATHS = {"/recommend", "/similar", "/page", "/feedback"}
TOKEN_CALLS_PER_MINUTE = 600
UNAUTHENTICATED = ApiError(401, "unauthenticated")
FORBIDDEN = ApiError(403, "forbidden")


@pytest.fixture(scope="module")
def server(module_installation):
    module_installation.settings["cors_origins"] = "https://shop.example"
    server = module_installation.serve("--arms", "popularity")
    server.put_items("lamp")
    return server


@pytest.fixture
def anonymous_client(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        yield client


@pytest.fixture
def protected_routes(anonymous_client):
    """The method and path of every operation in the OpenAPI document but the health checks."""
    paths = anonymous_client.get("/openapi.json").json()["paths"]
    return [(method, path) for path in paths.keys() - HEALTH_PATHS for method in paths[path]]


def post_with_token(server, token, path, **body):
    return server.http.post(path, json=body, headers=make_auth_headers(token))


@pytest.mark.parametrize("path", sorted(HEALTH_PATHS))
@pytest.mark.parametrize("headers", [{}, make_auth_headers("wrong")], ids=["no key", "wrong key"])
def test_health_checks_need_no_key(anonymous_client, path, headers):
    assert anonymous_client.get(path, headers=headers).status_code == 200


@pytest.mark.parametrize("headers", [{}, make_auth_headers("wrong")], ids=["no key", "wrong key"])
def test_other_routes_need_a_valid_key(anonymous_client, protected_routes, headers):
    for method, path in protected_routes:
        response = anonymous_client.request(method, path, headers=headers)
        assert get_error(response) == UNAUTHENTICATED, path


def test_api_key_is_forbidden_on_admin_routes_only(anonymous_client, protected_routes):
    for method, path in protected_routes:
        response = anonymous_client.request(method, path, headers=make_auth_headers(API_KEY))
        if path.startswith("/admin"):
            assert get_error(response) == FORBIDDEN, path
        else:
            assert response.status_code == (200 if method == "get" else 422), path


def test_token_is_accepted_on_browser_routes_only(server, protected_routes):
    headers = make_auth_headers(server.create_token("route-prober"))
    for method, path in protected_routes:
        response = server.http.request(method, path, headers=headers)
        assert response.status_code == (422 if path in BROWSER_PATHS else 403), path


def test_token_acts_for_its_user(server):
    token = server.create_token(42)
    assert post_with_token(server, token, "/recommend", user_id="42").status_code == 200
    assert post_with_token(server, token, "/feedback", user_id=42, item_id="lamp").is_success


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/recommend", {"user_id": "bob"}),
        ("/feedback", {"user_id": "bob", "item_id": "lamp"}),
        ("/feedback", {"user_id": "ada", "item_id": "absent"}),
    ],
)
def test_token_is_forbidden_for_other_users_and_unknown_items(server, path, body):
    error = get_error(post_with_token(server, server.create_token("ada"), path, **body))
    assert (error.status, error.code) == (403, "forbidden")


def test_event_id_from_a_token_does_not_collide_with_one_from_a_key(server):
    event = {"item_id": "lamp", "event_id": "order-1"}
    token = server.create_token("browser-user")
    assert post_with_token(server, token, "/feedback", user_id="browser-user", **event).is_success
    assert server.send_feedback(event | {"user_id": "backend-user"})["accepted"] == 1


def test_token_has_a_smaller_body_limit(server):
    body = {"user_id": "ada", "exclude": ["x" * 100] * 1000}
    response = post_with_token(server, server.create_token("ada"), "/recommend", **body)
    assert get_error(response) == ApiError(413, "too_large")
    assert server.http.post("/recommend", json=body).is_success


def test_truncated_token_is_rejected(server):
    token = server.create_token("ada")[:-3]
    assert get_error(post_with_token(server, token, "/recommend", user_id="ada")) == UNAUTHENTICATED


def test_token_expires(server):
    token = server.create_token("short-session", seconds=1)
    wait_until(lambda: post_with_token(server, token, "/recommend").status_code == 401)


def test_token_is_rate_limited(server):
    token = server.create_token("frequent-caller")
    # The calls may span two one-minute windows, and then still exceed the limit in one of them.
    for _ in range(2 * TOKEN_CALLS_PER_MINUTE + 1):
        response = post_with_token(server, token, "/recommend")
        if response.status_code != 422:
            break
    assert get_error(response) == ApiError(429, "rate_limited")


def test_token_is_not_a_dashboard_session(server, anonymous_client):
    cookie = f"armlane_session={server.create_token('ada')}"
    assert anonymous_client.get("/dashboard/live", headers={"Cookie": cookie}).status_code == 303


@pytest.mark.parametrize(
    ("origin", "is_allowed"), [("https://shop.example", True), ("https://other.example", False)]
)
def test_preflight_succeeds_for_configured_origins_only(anonymous_client, origin, is_allowed):
    headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    assert anonymous_client.options("/recommend", headers=headers).is_success == is_allowed


class TestGeneratedKeys:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, class_installation):
        class_installation.settings.clear()
        return class_installation.serve()

    @pytest.fixture
    def keys(self, server, class_installation):
        return json.loads((class_installation.data_directory / "keys.json").read_text())

    def test_other_keys_are_rejected(self, server):
        assert get_error(server.http.get("/admin/stats")) == UNAUTHENTICATED

    def test_admin_key_operates_the_empty_installation(self, server, keys):
        headers = make_auth_headers(keys["admin_key"])
        response = server.http.post("/recommend", json={"user_id": "ada"}, headers=headers)
        assert response.json()["items"] == []
        assert server.http.post("/admin/epochs", headers=headers).json()["epoch"] == 2

    def test_keys_are_not_logged(self, server, keys):
        log = server.process.read_log()
        assert not any(key in log for key in keys.values())
