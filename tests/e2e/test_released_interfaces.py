"""The Python code of the manual of release 0.1.0 runs unchanged."""

import pytest

from armlane.errors import InputError, UnavailableError
from tests.harness.checkout import CHECKOUT_DIRECTORY
from tests.harness.installation import API_KEY, get_item_ids, make_auth_headers, make_click
from tests.harness.ports import LOOPBACK, reserve_port

CONTRACTS_DIRECTORY = CHECKOUT_DIRECTORY / "tests" / "contracts"
DOCUMENTED_URL = "http://127.0.0.1:8000"
CONFIGURATION = """
[arm.long_tail]
least_hits = 5
"""


@pytest.fixture(scope="module")
def server(module_installation):
    source = (CONTRACTS_DIRECTORY / "plugin_arm.py.txt").read_text()
    module_installation.install_plugin_arm("long_tail", "LongTail", source)
    (module_installation.directory / "armlane.toml").write_text(CONFIGURATION)
    # Item k has k hits.
    module_installation.import_rows([(user, item) for item in range(1, 9) for user in range(item)])
    return module_installation.serve("--arms", "long_tail")


def run_client_example(url, user_id, visitor_id):
    """Return the variables that the example defines."""
    source = (CONTRACTS_DIRECTORY / "python_client.py.txt").read_text()
    variables = {
        "api_key": API_KEY,
        "user_or_visitor_id": visitor_id,
        "visitor_id": visitor_id,
        "user_id": user_id,
    }
    exec(source.replace(DOCUMENTED_URL, url), variables)
    return variables


@pytest.fixture
def client(server):
    with run_client_example(server.url, "user", "visitor")["armlane"] as client:
        yield client


def test_plugin_arm_ranks_with_its_own_setting(server):
    recommendation = server.recommend("ada", 2)
    assert get_item_ids(recommendation) == ["5", "6"]
    assert not recommendation["fallback"]


def test_client_example_creates_a_token_for_the_visitor(server):
    token = run_client_example(server.url, "bob", "visitor of bob")["token"]
    body = {"user_id": "visitor of bob"}
    assert server.http.post("/recommend", json=body, headers=make_auth_headers(token)).is_success


def test_client_example_merges_the_visitor(server):
    server.send_feedback({"user_id": "visitor of eve", "item_id": "5"})
    run_client_example(server.url, "eve", "visitor of eve")
    assert get_item_ids(server.recommend("eve", 2)) == ["6", "7"]


def test_client_recommends_and_sends_feedback(client):
    receipt = client.feedback([make_click(client.recommend("clicker"))])
    assert receipt == {"accepted": 1, "duplicates": 0, "attributed": 1, "rejected": []}


def test_client_finds_similar_items(client):
    assert len(client.similar("8", user_id="ada", n=2)["items"]) == 2


def test_client_writes_and_reads_items(client):
    assert client.put_items([{"item_id": "lamp", "hidden": True}]) == {
        "created": 1,
        "updated": 0,
        "created_ids": ["lamp"],
    }
    [item] = client.call("GET", "/items", params={"item_id": "lamp"})["items"]
    assert item["hidden"]


def test_client_raises_input_error_for_an_invalid_request(client):
    with pytest.raises(InputError):
        client.recommend("ada", 0)


def test_client_raises_unavailable_error_without_a_service():
    with pytest.raises(UnavailableError):
        run_client_example(f"http://{LOOPBACK}:{reserve_port()}", "ada", "visitor")
