from unittest.mock import create_autospec

import pytest
from fastapi.testclient import TestClient

from armlane.client import Client
from armlane.lab.demo_shop import create_shop_app


@pytest.fixture
def armlane():
    client = create_autospec(Client, instance=True)
    client.token.side_effect = lambda user_id: f"token of {user_id}"
    return client


@pytest.fixture
def browser(armlane):
    """A client that has loaded the home page, and so has the cookie of a visitor."""
    app = create_shop_app(armlane, "http://127.0.0.1:8000")
    with TestClient(app, base_url="http://localhost") as client:
        client.get("/")
        yield client


def test_token_is_for_user_in_cookie(browser):
    assert browser.post("/token").text.startswith("token of visitor-")
    browser.post("/sign-in?user=ada")
    assert browser.post("/token").text == "token of ada"


def test_sign_in_merges_only_anonymous_history(browser, armlane):
    visitor_id = browser.cookies["shopper"]
    browser.post("/sign-in?user=ada")
    browser.post("/sign-in?user=bob")
    armlane.merge.assert_called_once_with(visitor_id, "ada")


def test_other_host_names_are_rejected(browser):
    assert browser.get("/", headers={"Host": "shop.example"}).status_code == 400
