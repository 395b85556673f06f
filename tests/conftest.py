"""Fixtures for all test suites.

Each fixture imports what it needs, so that a unit test does not pay for loading the drivers.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from tests.harness.requirements import require

TESTS_DIRECTORY = Path(__file__).parent
SUITES = {
    "unit": "starts no server and no subprocess",
    "integration": "runs one package against real Redis, PostgreSQL, S3 or subprocesses",
    "e2e": "drives the installed command, over HTTP or in a browser",
}

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    for suite, description in SUITES.items():
        config.addinivalue_line("markers", f"{suite}: {description}")


def pytest_itemcollected(item):
    """Mark each test with the name of its top-level directory."""
    for suite in SUITES:
        if item.path.is_relative_to(TESTS_DIRECTORY / suite):
            item.add_marker(suite)


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path):
    """Hide the developer's ARMLANE_* variables and armlane.toml from every test."""
    for name in list(os.environ):
        if name.startswith("ARMLANE_"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def postgres():
    from tests.harness.servers import run_postgres_server

    with run_postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/armlane.db"
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
def redis_server():
    from tests.harness.servers import RedisServer

    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def cluster():
    """The nodes of a Redis Cluster."""
    from tests.harness.servers import run_redis_cluster

    with run_redis_cluster() as nodes:
        yield nodes


@pytest.fixture(scope="session")
def s3():
    """The environment variables that select a local S3 server."""
    from tests.harness.servers import run_s3_server

    with run_s3_server() as variables:
        yield variables


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright runs an event loop while it is open, so it closes with the module."""
    from playwright.sync_api import expect, sync_playwright

    program = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A tab without cookies. A script error or a Content Security Policy violation fails."""
    errors = []

    def record_policy_violation(message):
        if "Content Security" in message.text:
            errors.append(message.text)

    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", record_policy_violation)
        yield page
    assert errors == []


@pytest.fixture
def embedded(tmp_path):
    """An installation with no stores configured."""
    from tests.harness.installation import Installation

    with Installation(tmp_path) as installation:
        yield installation


@pytest.fixture
def deployed(tmp_path, database_url, redis_server):
    """An installation on real Redis, once with SQLite and once with PostgreSQL."""
    from tests.harness.installation import Installation

    with Installation(tmp_path, database_url=database_url, redis_url=redis_server.url) as deployed:
        yield deployed
