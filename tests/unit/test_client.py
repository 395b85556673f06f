import json
import pickle
from datetime import UTC, datetime
from functools import partial
from inspect import signature

import httpx
import pytest

from armlane.client import ApiError, AsyncClient, Client
from armlane.errors import InputError, UnavailableError


@pytest.fixture
def create_client(monkeypatch):
    """Return a client whose requests are answered by `handle_request`."""

    monkeypatch.setattr("armlane.client.protocol.BASE_DELAY_SECONDS", 0)

    def create(handle_request):
        transport = httpx.MockTransport(handle_request)
        monkeypatch.setattr(httpx, "Client", partial(httpx.Client, transport=transport))
        return Client("http://localhost", "key")

    return create


@pytest.fixture
def get_error(create_client):
    """Return the error that a call raises if the reply is `httpx.Response(status, **content)`."""

    def get(status, **content):
        client = create_client(lambda request: httpx.Response(status, **content))
        with pytest.raises(ApiError) as raised:
            client.recommend("ada")
        return raised.value

    return get


def make_error_body(code, field=None):
    return {"error": {"code": code, "field": field, "message": "Refused"}}


def test_4xx_raises_input_error_with_status_code_and_field(get_error):
    error = get_error(422, json=make_error_body("unknown_placement", "placement"))
    assert isinstance(error, InputError)
    assert (error.status, error.code, error.field) == (422, "unknown_placement", "placement")
    assert str(error) == "POST /recommend got 422: placement: Refused"


def test_5xx_raises_unavailable_error(get_error):
    error = get_error(503, json=make_error_body("overloaded"))
    assert isinstance(error, UnavailableError)
    assert (error.status, error.code, error.field) == (503, "overloaded", None)


@pytest.mark.parametrize("code_field", [{}, {"code": "from_a_later_version"}])
def test_missing_or_unknown_code_becomes_generic_code(get_error, code_field):
    error = get_error(422, json={"error": {"field": "n", "message": "Refused"} | code_field})
    assert (error.code, error.field) == ("invalid_input", "n")


@pytest.mark.parametrize(
    "content", [{"text": "<html>"}, {"json": {"detail": 1}}, {"json": {"error": "x"}}, {"json": []}]
)
def test_reply_from_another_program_raises_unavailable_error(get_error, content):
    error = get_error(404, **content)
    assert isinstance(error, UnavailableError)
    assert error.status == 404


def test_connection_failure_raises_unavailable_error_without_status(create_client):
    def refuse_connection(request):
        raise httpx.ConnectError("Connection refused")

    with pytest.raises(UnavailableError, match="http://localhost") as raised:
        create_client(refuse_connection).recommend("ada")
    assert raised.value.status is None


def test_error_survives_pickling(get_error):
    error = get_error(422, json=make_error_body("unknown_page", "after"))
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


def test_invalid_url_raises_input_error():
    with pytest.raises(InputError, match="not a valid URL"):
        Client("http://localhost:port", "key")


def test_feedback_sums_batches_and_offsets_rejection_indices(create_client):
    def reject_first_event(request):
        event_count = len(json.loads(request.content))
        reply = {
            "accepted": event_count - 1,
            "duplicates": 0,
            "attributed": 1,
            "rejected": [{"index": 0, "reason": "Invalid"}],
        }
        return httpx.Response(200, json=reply)

    events = [{"user_id": "ada", "item_id": "lamp"}] * 5010
    total = create_client(reject_first_event).feedback(events)
    assert (total["accepted"], total["attributed"]) == (5008, 2)
    assert [rejection["index"] for rejection in total["rejected"]] == [0, 5000]


def test_put_items_sums_batches(create_client):
    def create_all(request):
        return httpx.Response(200, json={"created": len(json.loads(request.content)), "updated": 1})

    total = create_client(create_all).put_items([{"item_id": "lamp"}] * 5010)
    assert total == {"created": 5010, "updated": 2, "created_ids": []}


ACKNOWLEDGEMENT = {"accepted": 1, "duplicates": 0, "attributed": 0, "rejected": []}
EVENT = {"user_id": "ada", "item_id": "lamp"}


class FlakyService:
    """Fails once with each of `failures`, and then acknowledges every request."""

    def __init__(self, *failures):
        self.bodies = []
        self._failures = list(failures)

    def handle_request(self, request):
        self.bodies.append(json.loads(request.content))
        if not self._failures:
            return httpx.Response(200, json=ACKNOWLEDGEMENT)
        failure = self._failures.pop(0)
        if isinstance(failure, Exception):
            raise failure
        return httpx.Response(failure, json=make_error_body("unavailable"))


def test_datetime_is_serialised(create_client):
    service = FlakyService()
    event = EVENT | {"timestamp": datetime(2026, 3, 1, 12, tzinfo=UTC)}
    create_client(service.handle_request).feedback([event])
    assert service.bodies[0][0]["timestamp"] == "2026-03-01T12:00:00+00:00"


@pytest.mark.parametrize("value", [float("nan"), float("inf"), object(), "\ud800"])
def test_value_without_json_form_raises_input_error(create_client, value):
    with pytest.raises(InputError, match="cannot be encoded as JSON"):
        create_client(FlakyService().handle_request).feedback([EVENT | {"value": value}])


def test_feedback_is_retried_with_the_same_event_id(create_client):
    service = FlakyService(httpx.ReadTimeout("timeout"), 503)
    assert create_client(service.handle_request).feedback([EVENT]) == ACKNOWLEDGEMENT
    assert len(service.bodies) == 3
    assert len({event["event_id"] for [event] in service.bodies}) == 1


def test_retries_are_limited(create_client):
    with pytest.raises(UnavailableError):
        create_client(FlakyService(503, 503, 503).handle_request).feedback([EVENT])


def test_list_request_that_may_have_arrived_is_not_retried(create_client):
    with pytest.raises(UnavailableError):
        create_client(FlakyService(httpx.ReadTimeout("timeout")).handle_request).recommend("ada")


def test_list_request_is_retried_after_a_refused_connection(create_client):
    service = FlakyService(httpx.ConnectError("Connection refused"))
    create_client(service.handle_request).similar(["lamp", "stove"])
    assert [body["item_ids"] for body in service.bodies] == [["lamp", "stove"]] * 2


@pytest.mark.anyio
async def test_async_client_retries_like_the_blocking_one(monkeypatch):
    transport = httpx.MockTransport(FlakyService(503).handle_request)
    monkeypatch.setattr(httpx, "AsyncClient", partial(httpx.AsyncClient, transport=transport))
    async with AsyncClient("http://localhost", "key") as client:
        assert await client.feedback([EVENT]) == ACKNOWLEDGEMENT


def test_async_client_has_every_method_of_the_blocking_one():
    def get_signatures(client_type):
        methods = vars(client_type).items()
        return {name: signature(method) for name, method in methods if not name.startswith("_")}

    assert get_signatures(AsyncClient) == get_signatures(Client)
