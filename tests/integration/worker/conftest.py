import asyncio
import threading
from dataclasses import dataclass

import pytest

from armlane.arms.random import Random
from armlane.common.periodic_tasks import run_in_background
from armlane.data.events import Event
from armlane.data.impressions import Impression, make_impression_id
from armlane.settings import Settings
from armlane.storage.container import StorageContainer
from armlane_worker.trainer import process_training_jobs


@dataclass
class ManualClock:
    now: float

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return ManualClock(now=1.8e9)


@pytest.fixture
def settings(tmp_path, redis_server):
    return Settings(
        data_dir=tmp_path / "data", redis_url=redis_server.url, arms=["popularity", "item_knn"]
    )


@pytest.fixture
async def storage(settings):
    storage = StorageContainer(settings)
    yield storage
    await storage.close()


@pytest.fixture
async def trainer(storage, settings):
    """A trainer that runs in the test's event loop."""
    async with run_in_background(process_training_jobs(storage, settings.fit_timeout_seconds)):
        yield


@pytest.fixture
def append_click(storage, clock):
    def append(user_id, item_id, impression_id=None):
        event = Event(
            event_id=f"{user_id}-{item_id}",
            user_id=user_id,
            item_id=item_id,
            type="click",
            value=None,
            grade=1.0,
            occurred_at=clock(),
            recommendation_id=impression_id,
            impression_id=impression_id,
        )
        storage.events.append_events([event])

    return append


@pytest.fixture
def clicks(append_click):
    for user in range(10):
        for item in range(user % 3, 6):
            append_click(f"u{user}", f"i{item}")


@pytest.fixture
def enqueue_impression(storage, clock):
    async def enqueue(user_id="ada", **fields):
        impression_id = make_impression_id(clock())
        impression = Impression(impression_id, user_id, 1, "popularity", False, clock(), ["x"])
        await storage.impression_queue.enqueue([impression._replace(**fields)])
        return impression_id

    return enqueue


class BlockedFit:
    def __init__(self):
        self.has_started = threading.Event()
        self.may_finish = threading.Event()

    async def wait_until_started(self):
        assert await asyncio.to_thread(self.has_started.wait, 30)


@pytest.fixture
def block_random_arm(monkeypatch):
    """Return a function after whose call the fits of the `random` arm wait for `may_finish`."""
    blocked_fit = BlockedFit()
    fit = Random.fit

    def fit_when_unblocked(*arguments):
        blocked_fit.has_started.set()
        assert blocked_fit.may_finish.wait(30)
        return fit(*arguments)

    def block():
        monkeypatch.setattr(Random, "fit", fit_when_unblocked)
        return blocked_fit

    yield block
    blocked_fit.may_finish.set()
