import asyncio
import json
from functools import partial

import httpx
import pytest

from armlane.arms.remote import Remote
from armlane.serving.remote_client import RemoteArmClient
from armlane.serving.requests import RecommendationRequest, RequestFilters

pytestmark = pytest.mark.anyio

ARM = Remote(url="http://localhost/rank", timeout_seconds=30)
REQUEST = RecommendationRequest(user_id="ada", list_length=5)


class FakeEndpoint:
    def __init__(self):
        self.requests = []
        self.status = 200
        self.content = b'{"items": ["lamp"]}'
        self.unblocked = asyncio.Event()
        self.unblocked.set()

    async def handle_request(self, request):
        self.requests.append(request)
        await self.unblocked.wait()
        return httpx.Response(
            self.status, headers={"Set-Cookie": "session=1"}, stream=httpx.ByteStream(self.content)
        )


@pytest.fixture
def endpoint(monkeypatch):
    endpoint = FakeEndpoint()
    transport = httpx.MockTransport(endpoint.handle_request)
    monkeypatch.setattr(httpx, "AsyncClient", partial(httpx.AsyncClient, transport=transport))
    return endpoint


@pytest.fixture
def client(endpoint):
    return RemoteArmClient()


async def test_reply_can_hold_ids_numbers_or_objects(client, endpoint):
    endpoint.content = b'{"items": ["lamp", 7, {"item_id": "stove", "score": 1}]}'
    assert await client.fetch_item_ids("partner", ARM, REQUEST) == ["lamp", "7", "stove"]


async def test_body_has_anchor_and_non_empty_filters(client, endpoint):
    filters = RequestFilters(categories=["camping"], exclude=["tent"], repeats=True)
    request = REQUEST._replace(filters=filters, anchor_item_id="stove")
    await client.fetch_item_ids("partner", ARM, request)
    assert json.loads(endpoint.requests[0].content) == {
        "user_id": "ada",
        "n": 25,
        "placement": "default",
        "categories": ["camping"],
        "exclude": ["tent"],
        "item_id": "stove",
    }


async def test_key_comes_from_environment(client, endpoint, monkeypatch):
    monkeypatch.setenv("ARMLANE_REMOTE_KEY_MY_PARTNER", "secret")
    await client.fetch_item_ids("my-partner", ARM, REQUEST)
    assert endpoint.requests[0].headers["Authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    ("status", "content"),
    [(500, b'{"items": ["lamp"]}'), (200, b"<html>"), (200, b'{"items": ["a"]}' + b" " * 2**20)],
    ids=["error status", "invalid JSON", "too large"],
)
async def test_invalid_reply_gives_no_items(client, endpoint, status, content):
    endpoint.status = status
    endpoint.content = content
    assert await client.fetch_item_ids("partner", ARM, REQUEST) == []


async def test_timeout_gives_no_items(client, endpoint):
    endpoint.unblocked.clear()
    arm = Remote(url=ARM.url, timeout_seconds=0.01)
    assert await client.fetch_item_ids("partner", arm, REQUEST) == []


async def test_call_over_concurrency_limit_gives_no_items(client, endpoint):
    endpoint.unblocked.clear()
    calls = asyncio.gather(*(client.fetch_item_ids("partner", ARM, REQUEST) for _ in range(101)))
    await asyncio.sleep(0)
    endpoint.unblocked.set()
    assert await calls == [["lamp"]] * 100 + [[]]


async def test_consecutive_failures_are_logged_once(client, endpoint, caplog):
    for status in (500, 500, 200, 500):
        endpoint.status = status
        await client.fetch_item_ids("partner", ARM, REQUEST)
    assert caplog.text.count("Remote arm partner failed") == 2


async def test_cookie_is_not_sent_with_the_next_call(client, endpoint):
    for user_id in ("ada", "bob"):
        await client.fetch_item_ids("partner", ARM, REQUEST._replace(user_id=user_id))
    assert "Cookie" not in endpoint.requests[1].headers


async def test_body_has_placement_context_and_basket(client, endpoint):
    request = REQUEST._replace(
        placement="cart", context="city=new+york", basket_item_ids=["a", "b"]
    )
    await client.fetch_item_ids("partner", ARM, request)
    expected = {"placement": "cart", "context": {"city": "new york"}, "item_ids": ["a", "b"]}
    assert expected.items() <= json.loads(endpoint.requests[0].content).items()


async def test_calls_and_errors_are_counted(client, endpoint):
    for status in (500, 200, 500):
        endpoint.status = status
        await client.fetch_item_ids("partner", ARM, REQUEST)
    assert client.get_call_counts() == {"partner": (3, 2)}
