from contextlib import closing

import pytest

from armlane.settings import Settings
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.metric_repository import MetricRepository
from tests.harness.records import make_event


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path, attribution_seconds=30)


@pytest.fixture
def database(settings):
    with closing(Database.open(settings)) as database:
        yield database


@pytest.fixture
def store_epoch(database):
    """Publish an epoch, record its impressions, and credit a click on each of `hit_ids`."""
    events = EventRepository(database)
    metrics = MetricRepository(database)

    def store(epoch, impressions=(), hit_ids=()):
        EpochRepository(database).publish_epoch(epoch)
        metrics.record_impressions([each._replace(epoch=epoch.number) for each in impressions])
        events.append_events([make_event(f"click {hit_id}", hit_id) for hit_id in hit_ids])
        metrics.credit_hits(events.get_latest_sequence())

    return store
