"""What holds under default settings, for every HTTP client, token and replica."""

import json
import re
import shutil
import subprocess

import httpx
import pytest

from armlane.dashboard.session import create_session_token
from armlane.storage.api_keys import ApiKeys
from tests.harness.database import open_database
from tests.harness.installation import ADMIN_KEY, API_KEY, make_auth_headers
from tests.harness.requirements import require
from tests.harness.servers import RedisServer
from tests.harness.waiting import wait_until


@pytest.fixture(scope="module")
def server(module_installation):
    with RedisServer() as redis:
        module_installation.settings["redis_url"] = redis.url
        server = module_installation.serve("--arms", "popularity")
        yield server
        server.stop()


def test_body_of_h2c_request_is_read(server):
    curl = require(shutil.which("curl"), "curl")
    options = ["--http2", "--noproxy", "*", "--oauth2-bearer", API_KEY, "-d", '{"user_id": "ada"}']
    reply = subprocess.check_output([curl, "-s", *options, f"{server.url}/recommend"])
    assert json.loads(reply)["user_id"] == "ada"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/recommend", {"details": True, "candidates": ["public", "hidden", "embargoed"]}),
        ("/recommend", {"details": True, "pins": [{"item_id": "embargoed", "position": 1}]}),
        ("/similar", {"details": True, "explain": True, "item_id": "embargoed"}),
        ("/page", {"details": True, "lists": [{"placement": "default", "n": 5}]}),
    ],
)
def test_token_reads_no_private_property_or_unpublished_item(server, path, body):
    server.put_items("public", properties={"cost": "secret"})
    server.put_items("hidden", title="secret", hidden=True)
    server.put_items("embargoed", title="secret", published_at="2900-01-01T00:00:00Z")
    headers = make_auth_headers(server.create_token("guest"))
    reply = server.http.post(path, json=body | {"user_id": "guest"}, headers=headers).text
    assert '"public"' in reply
    assert "secret" not in reply


def test_signed_out_session_is_refused_by_another_replica(module_installation, server):
    replica = module_installation.serve(command="api")
    ticket = create_session_token(ApiKeys(api_key=API_KEY, admin_key=ADMIN_KEY))
    with httpx.Client(cookies={"armlane_session": ticket}, trust_env=False) as browser:
        fragment = browser.get(f"{replica.url}/dashboard/live").text
        form = {"csrf": re.search(r'name="csrf" value="(.*?)"', fragment)[1]}
        browser.post(f"{server.url}/dashboard/sign-out", data=form)

    with httpx.Client(cookies={"armlane_session": ticket}, trust_env=False) as browser:
        browser.post(f"{replica.url}/dashboard/pin", data=form | {"arm": "popularity"})
        entry = browser.get(f"{replica.url}/dashboard/enter", params={"ticket": ticket})
    replica.stop()
    assert server.list_epochs()[0]["pinned"] is None
    assert "set-cookie" not in entry.headers


def test_uncounted_impression_shows_in_report_metrics_and_dashboard(module_installation, server):
    with open_database(module_installation) as database, database.begin_write() as connection:
        connection.exec_driver_sql(
            "CREATE TRIGGER refuse BEFORE INSERT ON impressions WHEN NEW.user_id = 'unstorable' "
            "BEGIN SELECT RAISE(ABORT, 'refused by a trigger'); END"
        )
    server.put_items("public")
    server.recommend("unstorable")
    failed_check = 'armlane_check_ok{check="counting"} 0.0'
    wait_until(lambda: failed_check in server.http.get("/metrics").text)

    checks = {check["name"]: check for check in server.get_report()["health"]}
    server.http.post("/dashboard/sign-in", data={"key": ADMIN_KEY})
    assert not checks["counting"]["ok"]
    assert "could not be stored" in server.http.get("/dashboard/live").text
