"""Installations that several tests share, because a server takes seconds to start.

The tests of a shared installation do not depend on their order. Either they only read what a
`scenario` fixture recorded, or each one uses its own user and item ids.

Arm assignment and fits are seeded, so they repeat exactly. Draws at serving time are not: a test
that depends on one states its probability of a false failure.
"""

import pytest

from tests.harness.installation import Installation
from tests.harness.servers import RedisServer


@pytest.fixture(scope="module")
def module_installation(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("installation")) as installation:
        yield installation


@pytest.fixture(scope="class")
def class_installation(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("installation")) as installation:
        yield installation


@pytest.fixture(scope="class")
def class_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="class")
def class_deployment(tmp_path_factory, class_redis, postgres):
    """An installation on `class_redis` and PostgreSQL. The other installations use SQLite."""
    directory = tmp_path_factory.mktemp("deployment")
    database_url = postgres.create_database()
    with Installation(directory, database_url=database_url, redis_url=class_redis.url) as deployed:
        yield deployed
