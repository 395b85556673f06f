import pytest

from armlane.serving.feedback_service import FeedbackResult

pytestmark = pytest.mark.anyio

CLICK = {"user_id": "ada", "item_id": "lamp"}


def get_recorded_events(services):
    return services.feedback.record_events.call_args.args[0]


async def test_invalid_events_in_array_are_rejected_by_index(http):
    response = await http.post("/feedback", json=[CLICK, {"user_id": "ada"}, CLICK])
    assert response.json()["accepted"] == 2
    assert response.json()["rejected"] == [{"index": 1, "reason": "item_id: Field required"}]


async def test_single_invalid_event_fails_request(http):
    assert (await http.post("/feedback", json=CLICK | {"type": "rating"})).status_code == 422


async def test_event_without_timestamp_gets_current_time(http, services):
    services.clock.return_value = 1234.5
    await http.post("/feedback", json=CLICK)
    assert get_recorded_events(services)[0].occurred_at == 1234.5


@pytest.mark.parametrize("timestamp", ["1970-01-02T00:00:00", "1970-01-02T01:00:00+01:00", 86_400])
async def test_timestamp_is_converted_to_unix_time(http, services, timestamp):
    await http.post("/feedback", json=CLICK | {"timestamp": timestamp})
    assert get_recorded_events(services)[0].occurred_at == 86_400


async def test_generated_event_ids_differ_at_same_instant(http, services):
    await http.post("/feedback", json=[CLICK, CLICK])
    first_event, second_event = get_recorded_events(services)
    assert first_event.event_id != second_event.event_id


async def test_future_timestamp_counts_as_now(http, services):
    await http.post("/feedback", json=CLICK | {"timestamp": "2999-01-01T00:00:00"})
    assert get_recorded_events(services)[0].occurred_at == services.clock()


@pytest.mark.parametrize(("event_type", "grade"), [("view", 0), ("add_to_cart", 1), ("refund", 0)])
async def test_shop_event_keeps_its_fields(http, services, event_type, grade):
    fields = {"type": event_type, "value": 9.5, "quantity": 2, "order_id": "1001"}
    await http.post("/feedback", json=CLICK | fields)
    assert get_recorded_events(services)[0]._asdict().items() >= (fields | {"grade": grade}).items()


@pytest.mark.parametrize(
    "fields", [{"type": "refund"}, {"type": "refund", "value": -5}, {"quantity": 0}], ids=str
)
async def test_refund_value_and_quantity_must_be_positive(http, fields):
    assert (await http.post("/feedback", json=CLICK | fields)).status_code == 422


@pytest.mark.parametrize("path", ["/feedback", "/recommend", "/tokens", "/users/merge"])
@pytest.mark.parametrize("user_id", ["undefined", "null", "[object Object]", " \t"])
async def test_placeholder_id_is_refused_with_its_cause(http, path, user_id):
    other_fields = {"/feedback": {"item_id": "lamp"}, "/users/merge": {"visitor_id": "visitor"}}
    response = await http.post(path, json=other_fields.get(path, {}) | {"user_id": user_id})
    assert response.status_code == 422
    assert "placeholder" in response.text


async def test_event_before_erasure_is_rejected_at_its_array_index(http, services):
    services.feedback.record_events.side_effect = [FeedbackResult(1, 0, 0, erased_indices=[0])]
    response = await http.post("/feedback", json=[{}, CLICK, {}, CLICK])
    rejections = response.json()["rejected"]
    assert [rejection["index"] for rejection in rejections] == [0, 1, 2]
    assert "erasure" in rejections[1]["reason"]


@pytest.mark.parametrize(
    "body",
    [
        CLICK | {"type": "refund", "value": 5},
        CLICK | {"type": "rating", "value": 1e9},
        CLICK | {"type": "rating", "value": -11},
        [CLICK] * 101,
    ],
    ids=["refund", "high_rating", "low_rating", "long_array"],
)
async def test_token_cannot_write(http, token_headers, services, body):
    assert (await http.post("/feedback", json=body, headers=token_headers)).status_code == 403
    services.feedback.record_events.assert_not_called()


async def test_order_id_from_token_gets_user_namespace(http, token_headers, services):
    await http.post("/feedback", json=CLICK | {"order_id": 1001}, headers=token_headers)
    assert get_recorded_events(services)[0].order_id == "browser:ada:1001"


async def test_token_cannot_backdate_by_more_than_a_day(http, token_headers, services):
    await http.post("/feedback", json=CLICK | {"timestamp": 86_400}, headers=token_headers)
    assert get_recorded_events(services)[0].occurred_at == services.clock() - 86_400
