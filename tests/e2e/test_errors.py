"""Rejected requests: their status, `error.code` and `error.field`."""

import json

import pytest

from tests.harness.database import import_clustered_ratings
from tests.harness.installation import get_item_ids
from tests.harness.scenarios import ApiError, get_error

INVALID = "invalid_input"
EVENT_FIELDS = '"user_id": "u", "item_id": "i"'
OVERFLOWING_PROPERTY = json.dumps([{"item_id": "i1", "properties": {"n": 2**70}}])
ZERO_FACTORS = '{"name": "mf", "settings": {"factors": 0}}'

INVALID_REQUESTS = [
    ("POST /recommend", '{"user_id": ', "malformed_json", None),
    ("POST /recommend", b'{"user_id": "\xff"}', "malformed_json", None),
    ("POST /recommend", '{"user_id": "\\ud800"}', "malformed_json", None),
    ("POST /recommend", "[" * 5000, "malformed_json", None),
    ("POST /recommend", "", "missing_field", "user_id"),
    ("POST /recommend", '{"userId": "u"}', "unknown_field", "userId"),
    ("POST /recommend", '{"user_id": ""}', INVALID, "user_id"),
    ("POST /recommend", json.dumps({"user_id": "u" * 257}), INVALID, "user_id"),
    ("POST /recommend", '{"user_id": %s}' % ("9" * 4200), INVALID, "user_id"),
    ("POST /recommend", '{"user_id": "a\\u0000"}', INVALID, "user_id"),
    ("POST /recommend", '{"user_id": true}', INVALID, "user_id"),
    ("POST /recommend", '{"user_id": 1.5}', INVALID, "user_id"),
    ("POST /recommend", '{"user_id": "u", "n": 0}', INVALID, "n"),
    ("POST /recommend", '{"user_id": "u", "n": 1001}', INVALID, "n"),
    ("POST /recommend", '{"user_id": "u", "after": "invented"}', "unknown_page", "after"),
    ("POST /recommend", '{"user_id": "u", "categories": []}', INVALID, "categories"),
    ("POST /recommend", '{"user_id": "u", "context": {"history": 1}}', INVALID, "context"),
    ("POST /feedback", f'{{{EVENT_FIELDS}, "value": NaN}}', INVALID, "value"),
    ("POST /feedback", f'{{{EVENT_FIELDS}, "value": 1e300}}', INVALID, "value"),
    ("POST /feedback", f'{{{EVENT_FIELDS}, "type": "rating"}}', INVALID, None),
    ("POST /feedback", f'{{{EVENT_FIELDS}, "type": "like"}}', INVALID, "type"),
    ("POST /feedback", f'{{{EVENT_FIELDS}, "timestamp": "soon"}}', INVALID, "timestamp"),
    ("POST /feedback", f'{{{EVENT_FIELDS}, "timestamp": "0001-01-01"}}', INVALID, "timestamp"),
    ("POST /feedback", json.dumps([{}] * 10_001), INVALID, None),
    ("PUT /items", '[{"item_id": "i1", "hidden": true}, {}]', "missing_field", "1.item_id"),
    ("PUT /items", OVERFLOWING_PROPERTY, INVALID, "0.properties"),
    ("PUT /items", '[{"item_id": "i1", "expires_at": "soon"}]', INVALID, "0.expires_at"),
    ("PUT /items", '{"item_id": "i1"}', INVALID, None),
    ("DELETE /items?item_id=a%00", "", INVALID, "query.item_id.0"),
    ("POST /users/merge", '{"visitor_id": "u1", "user_id": "u"}', INVALID, "visitor_id"),
    ("PUT /admin/arms", '{"name": "svd"}', INVALID, None),
    ("PUT /admin/arms", ZERO_FACTORS, INVALID, "arm.mf.factors"),
    ("DELETE /admin/arms?name=svd", "", "unknown_arm", None),
    ("PUT /admin/pin", '{"arm": "svd"}', "unknown_arm", None),
    ("POST /admin/experiments", '{"reward": "profit"}', INVALID, "reward"),
    ("GET /admin/report?control=svd", "", "unknown_arm", "control"),
    ("GET /admin/report?experiment=9", "", "unknown_experiment", "experiment"),
    ("PUT /admin/lifecycle", '{"case": 5}', INVALID, "case"),
    ("PUT /admin/lifecycle", '{"case": 1, "traffic_fraction": 2}', INVALID, "traffic_fraction"),
    ("PUT /admin/lifecycle", '{"traffic_fraction": NaN}', INVALID, "traffic_fraction"),
    ("PUT /admin/lifecycle", '{"bandit": "best"}', INVALID, "bandit"),
    ("POST /admin/epochs", '{"settle": "yes"}', INVALID, "settle"),
    ("GET /admin/epochs?limit=0", "", INVALID, "query.limit"),
]


@pytest.fixture(scope="module")
def server(module_installation):
    import_clustered_ratings(module_installation)
    return module_installation.serve("--arms", "popularity,mf")


def send_request(server, route, body):
    method, path = route.split()
    return server.http.request(method, path, content=body)


@pytest.mark.parametrize(
    ("route", "body", "code", "field"), INVALID_REQUESTS, ids=lambda value: str(value)[:60]
)
def test_invalid_request_is_rejected_without_effect(server, route, body, code, field):
    response = send_request(server, route, body)
    assert get_error(response) == ApiError(422, code, field)
    assert server.get_stats()["epoch"] == 1
    assert len(get_item_ids(server.recommend("u", 1000))) == 160


@pytest.mark.parametrize(
    ("route", "body_size", "expected"),
    [
        ("GET /absent", 0, ApiError(404, "not_found")),
        ("GET /recommend", 0, ApiError(405, "method_not_allowed")),
        ("POST /feedback", 17 << 20, ApiError(413, "too_large")),
    ],
)
def test_http_errors_have_the_same_shape(server, route, body_size, expected):
    response = send_request(server, route, b" " * body_size)
    assert get_error(response) == expected
    assert response.json()["error"].keys() == {"code", "field", "message"}
