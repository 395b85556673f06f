"""Requests beyond each size limit, against an API process whose memory is capped."""

import json
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.remote_recommender import BLOCKED_USER, run_remote_recommender
from tests.harness.scenarios import ApiError, get_error
from tests.harness.waiting import wait_until

MIB = 1 << 20
MEMORY_HEADROOM_BYTES = 400 * MIB
MAX_ERROR_LENGTH = 1000


@pytest.fixture(scope="module")
def server(module_installation):
    server = module_installation.serve()
    server.put_items("a")
    server.recommend("ada")
    [api_process] = server.process.find_children("API process")
    limit = api_process.memory_info().data + MEMORY_HEADROOM_BYTES
    api_process.rlimit(resource.RLIMIT_DATA, (limit, limit))
    yield server
    assert api_process.is_running()


def make_nested_item(depth):
    return b'[{"item_id": "a", "properties": {"p": %s1%s}}]' % (b"[" * depth, b"]" * depth)


def make_unknown_fields():
    return b'{"user_id": "a", %s}' % b",".join(b'"%d":1' % key for key in range(490_000))


def make_request(**fields):
    return json.dumps({"user_id": "ada"} | fields)


# Each body is built by a function, so that collecting the tests allocates none of them.
OVERSIZED_REQUESTS = {
    "body bytes": ("POST /recommend", lambda: b" " * 64 * MIB, ApiError(413, "too_large")),
    "chunked body bytes": (
        "POST /recommend",
        lambda: iter([b" " * MIB] * 64),
        ApiError(413, "too_large"),
    ),
    "chunked body bytes of items": (
        "PUT /items",
        lambda: iter([b" " * MIB] * 64),
        ApiError(413, "too_large"),
    ),
    "value count": (
        "POST /feedback",
        lambda: b"[%s[]]" % (b"[]," * 5_000_000),
        ApiError(413, "too_large"),
    ),
    "unknown request fields": (
        "POST /recommend",
        make_unknown_fields,
        ApiError(422, "invalid_input"),
    ),
    "unknown event fields": ("POST /feedback", make_unknown_fields, ApiError(422, "invalid_input")),
    "item count": (
        "PUT /items",
        lambda: b"[%s1]" % (b"1," * 490_000),
        ApiError(422, "invalid_input"),
    ),
    "event count": (
        "POST /feedback",
        lambda: json.dumps([{}] * 10_001),
        ApiError(422, "invalid_input"),
    ),
    "property depth": (
        "PUT /items",
        lambda: make_nested_item(32),
        ApiError(422, "invalid_input", "0.properties"),
    ),
    "JSON depth": (
        "PUT /items",
        lambda: make_nested_item(100_000),
        ApiError(422, "malformed_json"),
    ),
    "property bytes": (
        "PUT /items",
        lambda: json.dumps([{"item_id": "a", "properties": {"p": "x" * 17_000}}]),
        ApiError(422, "invalid_input", "0.properties"),
    ),
    "id length": (
        "POST /recommend",
        lambda: make_request(user_id="x" * 15_000_000),
        ApiError(422, "invalid_input", "user_id"),
    ),
    "excluded item count": (
        "POST /recommend",
        lambda: make_request(exclude=["a"] * 10_001),
        ApiError(422, "invalid_input", "exclude"),
    ),
    "candidate count": (
        "POST /recommend",
        lambda: make_request(candidates=["a"] * 400_000),
        ApiError(422, "invalid_input", "candidates"),
    ),
    "list length": (
        "POST /recommend",
        lambda: make_request(n=10**12),
        ApiError(422, "invalid_input", "n"),
    ),
    "title length": (
        "PATCH /items",
        lambda: json.dumps([{"item_id": "a", "title": "x" * 15_000_000}]),
        ApiError(422, "invalid_input", "0.title"),
    ),
    "category count": (
        "PUT /items",
        lambda: json.dumps([{"item_id": "a", "categories": ["c"] * 400_000}]),
        ApiError(422, "invalid_input", "0.categories"),
    ),
    "event value": (
        "POST /feedback",
        lambda: make_request(item_id="a", value=1e13),
        ApiError(422, "invalid_input", "value"),
    ),
    "filter conditions": (
        "POST /recommend",
        lambda: make_request(filter={"or": [{"a": 1}] * 200_000}),
        ApiError(422, "invalid_input", "filter.or.49.a"),
    ),
    "filter values": (
        "POST /recommend",
        lambda: make_request(filter={"a": {"in": list(range(400_000))}}),
        ApiError(422, "invalid_input", "filter.a"),
    ),
    "boost count": (
        "POST /recommend",
        lambda: make_request(boosts=[{"filter": {"a": 1}, "multiplier": 2}] * 100_000),
        ApiError(422, "invalid_input", "boosts"),
    ),
    "pin count": (
        "POST /recommend",
        lambda: make_request(pins=[{"item_id": "a", "position": 1}] * 100_000),
        ApiError(422, "invalid_input", "pins"),
    ),
    "basket size": (
        "POST /similar",
        lambda: make_request(item_ids=["a"] * 400_000),
        ApiError(422, "invalid_input", "item_ids"),
    ),
    "list count": (
        "POST /page",
        lambda: make_request(lists=[{}] * 200_000),
        ApiError(422, "invalid_input", "lists"),
    ),
    "context size": (
        "POST /recommend",
        lambda: make_request(context=dict.fromkeys("abcdefghi", 1)),
        ApiError(422, "invalid_input", "context"),
    ),
    "context value length": (
        "POST /recommend",
        lambda: make_request(context={"a": "x" * 65}),
        ApiError(422, "invalid_input", "context.a"),
    ),
}


@pytest.mark.parametrize(
    ("route", "make_body", "expected"), OVERSIZED_REQUESTS.values(), ids=OVERSIZED_REQUESTS.keys()
)
def test_oversized_request_gets_a_short_error(server, route, make_body, expected):
    method, path = route.split()
    response = server.http.request(method, path, content=make_body())
    assert get_error(response) == expected
    assert len(response.text) < MAX_ERROR_LENGTH


def test_oversized_headers_get_a_short_error(server):
    response = server.http.get("/healthz", headers={"Padding": "x" * 20 * MIB})
    assert get_error(response) == ApiError(431, "too_large")


def test_oversized_event_in_a_batch_gets_a_short_rejection(server):
    response = server.http.post("/feedback", content=b"[%s]" % make_unknown_fields())
    assert [rejection["index"] for rejection in response.json()["rejected"]] == [0]
    assert len(response.text) < MAX_ERROR_LENGTH


def test_properties_at_the_depth_limit_are_accepted(server):
    assert server.http.put("/items", content=make_nested_item(31)).status_code == 200


def test_concurrent_large_bodies_fit_in_memory(server):
    items = json.dumps([{"item_id": str(number), "title": "x" * 1000} for number in range(10_000)])
    with ThreadPoolExecutor(40) as pool:
        futures = [pool.submit(server.http.put, "/items", content=items) for _ in range(40)]
    statuses = {future.result().status_code for future in futures}
    assert statuses - {503} == {200}
    assert server.recommend("ada")["items"]


def test_large_body_is_refused_while_32_mib_are_in_progress(embedded):
    server = embedded.serve("--arms", "popularity")
    body = make_request(user_id=BLOCKED_USER) + " " * 10 * MIB

    def send_large_request():
        return server.http.post("/recommend", content=body)

    with ThreadPoolExecutor(3) as pool, run_remote_recommender() as recommender:
        settings = recommender.get_arm_settings(timeout_seconds=30)
        server.call("PUT", "/admin/arms", {"name": "remote", "settings": settings})
        server.pin_arm("remote")
        blocked_requests = [pool.submit(send_large_request) for _ in range(3)]
        wait_until(lambda: len(recommender.requests) == 3)
        refusal = send_large_request()

    assert get_error(refusal) == ApiError(503, "overloaded")
    assert refusal.headers["Retry-After"] == "1"
    assert [request.result().status_code for request in blocked_requests] == [200] * 3
    assert send_large_request().status_code == 200
