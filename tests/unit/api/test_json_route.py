"""FastAPI's routes and the fast path treat a JSON body alike. Both paths here take a `user_id`."""

import asyncio

import pytest

from armlane.api.request_metrics import get_duration_histogram

pytestmark = pytest.mark.anyio

on_both_paths = pytest.mark.parametrize("path", ["/recommend", "/tokens"])

VALID_BODY = b'{"user_id": "ada"}'
MEBIBYTE = 1 << 20


def count_observations(path, status):
    [metric] = get_duration_histogram(path, status).collect()
    return next(sample.value for sample in metric.samples if sample.name.endswith("_count"))


@on_both_paths
@pytest.mark.parametrize(
    "content_type", [None, "application/json", "application/x-www-form-urlencoded", "text/plain"]
)
async def test_body_is_json_whatever_its_content_type(http, path, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    assert (await http.post(path, content=VALID_BODY, headers=headers)).status_code == 200


async def test_empty_body_means_empty_object(http, services):
    assert (await http.post("/admin/epochs")).status_code == 200
    services.admin.end_epoch.assert_awaited_once_with(settle=False, note=None)


@on_both_paths
@pytest.mark.parametrize(
    ("content", "code", "field"),
    [
        (b"", "missing_field", "user_id"),
        (b'{"userId": "ada"}', "unknown_field", "userId"),
        (b'{"user_id": true}', "invalid_input", "user_id"),
        (b'{"user_id": "a\\u0000"}', "invalid_input", "user_id"),
        (b"null", "invalid_input", None),
        (b'{"user_id": ', "malformed_json", None),
        (b'{"user_id": "\xff"}', "malformed_json", None),
        (b'{"user_id": "\\ud800"}', "malformed_json", None),
        pytest.param(b"[" * 5000, "malformed_json", None, id="deep nesting"),
    ],
)
async def test_invalid_body_gets_422_with_code_and_field(http, path, content, code, field):
    response = await http.post(path, content=content)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["field"]) == (422, code, field)


async def test_validation_is_strict(http):
    response = await http.post("/admin/epochs", json={"settle": "yes"})
    assert response.json()["error"]["field"] == "settle"


async def test_enum_is_accepted_by_value(http, services):
    await http.put("/admin/lifecycle", json={"bandit": "ucb", "reason": "trial"})
    command, note = services.admin.apply_command.call_args.args
    assert (command.lifecycle, note) == ({"bandit": "ucb"}, "trial")


async def test_error_field_of_array_body_starts_with_index(http):
    response = await http.put("/items", json=[{"item_id": "lamp"}, {}])
    assert response.json()["error"]["field"] == "1.item_id"


async def test_omitted_fields_stay_unset(http, services):
    await http.put("/items", json=[{"item_id": 7, "expires_at": "1970-01-02T00:00:00"}])
    services.items.upsert_items.assert_awaited_once_with([{"item_id": "7", "expires_at": 86_400}])


@on_both_paths
async def test_unknown_query_parameter_is_refused(http, path):
    response = await http.post(f"{path}?n=5", content=VALID_BODY)
    assert response.status_code == 422
    assert response.json()["error"]["field"] == "n"


async def test_declared_query_parameter_reaches_endpoint(http, services):
    await http.put("/admin/pin?placement=home", json={"arm": "mf"})
    assert services.admin.apply_command.call_args.args[0].placement == "home"


async def test_declared_query_parameter_is_validated(http):
    response = await http.put("/admin/pin?placement=a%00", json={"arm": "mf"})
    assert response.json()["error"]["field"] == "query.placement"


@on_both_paths
async def test_declared_size_over_limit_gets_413(http, path):
    headers = {"Content-Length": str(16 * MEBIBYTE + 1)}
    response = await http.post(path, content=VALID_BODY, headers=headers)
    assert response.status_code == 413
    assert response.json()["error"]["code"] == "too_large"


@on_both_paths
async def test_chunked_body_over_limit_gets_413(http, path):
    async def generate_chunks():
        for _ in range(17):
            yield b" " * MEBIBYTE

    assert (await http.post(path, content=generate_chunks())).status_code == 413


@on_both_paths
async def test_too_many_values_get_413(http, path):
    response = await http.post(path, content=b"[" + b"1," * 500_000 + b"1]")
    assert response.status_code == 413
    assert "500,000" in response.json()["error"]["message"]


@on_both_paths
async def test_very_many_errors_are_only_counted(http, path):
    body = {"user_id": "ada"} | dict.fromkeys(map(str, range(60_000)), 1)
    response = await http.post(path, json=body)
    assert response.json()["error"]["message"] == "60,000 fields are unknown or invalid"


@on_both_paths
async def test_memory_budget_refuses_only_large_bodies_while_it_is_full(http, services, path):
    barrier = asyncio.Barrier(3)

    async def block_until_released(edits):
        await barrier.wait()
        await barrier.wait()
        return services.items.upsert_items.return_value

    services.items.upsert_items.side_effect = block_until_released
    large_body = VALID_BODY.ljust(MEBIBYTE)
    async with asyncio.TaskGroup() as tasks:
        for _ in range(2):
            tasks.create_task(http.put("/items", content=b"[]".ljust(16 * MEBIBYTE)))
        await barrier.wait()
        large_response = await http.post(path, content=large_body)
        small_response = await http.post(path, content=VALID_BODY)
        await barrier.wait()

    assert large_response.status_code == 503
    assert large_response.json()["error"]["code"] == "overloaded"
    assert small_response.status_code == 200
    assert (await http.post(path, content=large_body)).status_code == 200


@on_both_paths
async def test_invalid_body_releases_memory_budget(http, path):
    for _ in range(3):
        assert (await http.post(path, content=b"{}".ljust(16 * MEBIBYTE))).status_code == 422


@on_both_paths
@pytest.mark.parametrize(
    ("content", "key", "status"),
    [(VALID_BODY, "api-key", 200), (b"", "api-key", 422), (VALID_BODY, "wrong", 401)],
)
async def test_duration_is_recorded_once_by_path_and_status(http, path, content, key, status):
    previous_count = count_observations(path, status)
    await http.post(path, content=content, headers={"Authorization": f"Bearer {key}"})
    assert count_observations(path, status) == previous_count + 1
