import pytest

from armlane.errors import ErrorCode, InputError, UnavailableError
from armlane.storage.artifacts.serialisation import CorruptArtifactError

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["fast path", "FastAPI"])
def call_failing_route(request, http, services):
    async def call(error):
        services.recommendations.recommend.side_effect = error
        services.admin.get_plan.side_effect = error
        if request.param == "fast path":
            return await http.post("/recommend", json={"user_id": "ada"})
        return await http.get("/admin/lifecycle")

    return call


async def test_input_error_gets_422_with_its_code_and_field(call_failing_route):
    response = await call_failing_route(InputError("No such arm", "arm", ErrorCode.UNKNOWN_ARM))
    assert response.status_code == 422
    assert response.json() == {
        "error": {"code": "unknown_arm", "field": "arm", "message": "No such arm"}
    }


async def test_unavailable_error_gets_503_with_retry_after(call_failing_route):
    response = await call_failing_route(UnavailableError("Redis is unavailable"))
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert response.json()["error"]["code"] == "unavailable"


async def test_other_armlane_error_gets_500_without_retry_after(call_failing_route):
    response = await call_failing_route(CorruptArtifactError("The checksum differs"))
    assert response.status_code == 500
    assert response.json()["error"]["message"] == "The checksum differs"
    assert "Retry-After" not in response.headers


async def test_unexpected_error_is_logged_but_not_disclosed(call_failing_route, caplog):
    response = await call_failing_route(RuntimeError("secret"))
    assert response.status_code == 500
    assert response.json()["error"]["code"] == "internal_error"
    assert "secret" not in response.text
    assert "secret" in caplog.text


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        ("/unknown", 404, "not_found"),
        ("/recommend", 405, "method_not_allowed"),
        ("/admin/epochs?limit=0", 422, "invalid_input"),
    ],
)
async def test_framework_error_has_same_format(http, path, status, code):
    response = await http.get(path)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
