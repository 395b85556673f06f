"""Every test that uses these fixtures runs once on SQLite and once on PostgreSQL."""

from contextlib import closing

import pytest

from armlane.settings import Settings
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.import_repository import ImportRepository
from armlane.storage.sql.impression_repository import ImpressionRepository
from armlane.storage.sql.item_repository import ItemRepository
from armlane.storage.sql.metric_repository import MetricRepository
from armlane.storage.sql.user_repository import UserRepository


@pytest.fixture
def settings(database_url, tmp_path):
    return Settings(database_url=database_url, data_dir=tmp_path / "data")


@pytest.fixture
def database(settings):
    with closing(Database.open(settings)) as database:
        yield database


@pytest.fixture
def epochs(database):
    return EpochRepository(database)


@pytest.fixture
def events(database):
    return EventRepository(database)


@pytest.fixture
def imports(database):
    return ImportRepository(database)


@pytest.fixture
def impressions(database):
    return ImpressionRepository(database)


@pytest.fixture
def items(database):
    return ItemRepository(database)


@pytest.fixture
def metrics(database):
    return MetricRepository(database)


@pytest.fixture
def users(database):
    return UserRepository(database)
