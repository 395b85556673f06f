from unittest.mock import AsyncMock

import pytest

from armlane.api.app import FAST_ROUTES
from armlane.api.auth import Authenticator
from armlane.api.fast_path import FastPathMiddleware
from armlane.api.request_body import BodyMemoryBudget

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("method", "path", "is_fast"),
    [
        ("POST", "/recommend", True),
        ("POST", "/similar", True),
        ("POST", "/feedback", True),
        ("GET", "/recommend", False),
        ("PUT", "/items", False),
        ("POST", "/tokens", False),
        ("POST", "/admin/epochs", False),
    ],
)
async def test_only_hot_routes_bypass_inner_app(services, method, path, is_fast):
    inner_app = AsyncMock()
    authenticator = Authenticator(services.keys, token_paths=(), clock=services.clock)
    middleware = FastPathMiddleware(
        inner_app, FAST_ROUTES, services, authenticator, BodyMemoryBudget()
    )
    scope = {"type": "http", "method": method, "path": path, "headers": []}
    await middleware(scope, AsyncMock(), AsyncMock())
    assert inner_app.called != is_fast


async def test_reply_is_json_with_content_length(http):
    response = await http.post("/recommend", json={"user_id": "ada"})
    assert response.headers["Content-Type"] == "application/json"
    assert response.headers["Content-Length"] == str(len(response.content))
    assert response.json() == {
        "recommendation_id": "impression-1",
        "user_id": "ada",
        "arm": "mf",
        "epoch": 3,
        "fallback": False,
        "items": [{"item_id": "lamp", "score": 0.5}],
    }


async def test_body_over_64_kib_is_refused_only_with_token(http, token_headers):
    content = b'{"user_id": "ada"}' + b" " * (64 << 10)
    assert (await http.post("/recommend", content=content)).status_code == 200
    assert (
        await http.post("/recommend", content=content, headers=token_headers)
    ).status_code == 413
