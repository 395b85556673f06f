import asyncio
from unittest.mock import Mock

import pytest

from armlane.errors import UnavailableError
from armlane.lifecycle.commands import Command
from armlane.lifecycle.placement_config import ArmEdit
from armlane.storage.redis.messages import (
    AggregateMetricsRequest,
    ApplyCommandRequest,
    EndEpochRequest,
)
from armlane_worker import worker as worker_module
from armlane_worker.worker import Worker

pytestmark = pytest.mark.anyio


@pytest.fixture
def worker(settings, storage, clock):
    return Worker(settings, storage, "worker", clock)


async def test_first_epoch_is_published_on_entry(worker, storage):
    async with worker.run_loops():
        assert storage.epochs.get_latest_epoch().trigger == "start"


@pytest.mark.parametrize(
    ("job_request", "expected_trigger"),
    [
        (EndEpochRequest(note="sale"), "request"),
        (ApplyCommandRequest(command=Command(pin="popularity"), note="sale"), "change"),
    ],
)
async def test_request_publishes_the_next_epoch(job_request, expected_trigger, worker, storage):
    async with worker.run_loops():
        epoch = await storage.jobs.submit(job_request)
    assert (epoch.number, epoch.trigger, epoch.note) == (2, expected_trigger, "sale")
    assert (await storage.routing_cache.get_watermarks()).published_epoch == 2


async def test_metrics_request_counts_earlier_impressions(worker, storage, enqueue_impression):
    async with worker.run_loops():
        await enqueue_impression()
        await storage.jobs.submit(AggregateMetricsRequest())
        assert storage.metrics.get_totals()["default"]["popularity"].served == 1


async def test_exit_drains_the_queue_and_releases_the_lease(worker, storage, enqueue_impression):
    async with worker.run_loops():
        await enqueue_impression()
    assert storage.metrics.get_totals()["default"]["popularity"].served == 1
    assert not await storage.leader_lease.has_leader()


async def test_worker_stands_by_while_another_is_the_leader(worker, storage, monkeypatch):
    monkeypatch.setattr(worker_module, "LEASE_SECONDS", 0)
    await storage.leader_lease.acquire("another worker")
    async with worker.run_loops():
        assert storage.epochs.get_latest_epoch() is None
    assert await storage.leader_lease.has_leader()


@pytest.mark.usefixtures("clicks", "trainer")
async def test_pin_during_the_fit_of_a_new_arm_holds_after_a_restart(
    worker, settings, storage, clock, block_random_arm
):
    fit = block_random_arm()
    add_arm = ApplyCommandRequest(command=Command(arms={"random": ArmEdit(state="active")}))
    async with worker.run_loops():
        addition = asyncio.create_task(storage.jobs.submit(add_arm))
        await fit.wait_until_started()
        await storage.jobs.submit(ApplyCommandRequest(command=Command(pin="item_knn")))
        assert not addition.done()
        addition.cancel()
    async with Worker(settings, storage, "successor", clock).run_loops():
        assert storage.epochs.get_latest_epoch().plans["default"].config.pinned_arm == "item_knn"


@pytest.mark.usefixtures("clicks", "trainer")
async def test_pin_holds_during_the_training_that_new_settings_start(
    worker, settings, storage, clock, block_random_arm, monkeypatch
):
    async with worker.run_loops():
        pass
    monkeypatch.setattr(worker_module, "START_UP_TRAINING_SECONDS", 0)
    fit = block_random_arm()
    new_settings = settings.model_copy(update={"arms": ["popularity", "random"]})
    async with Worker(new_settings, storage, "successor", clock).run_loops():
        await fit.wait_until_started()
        epoch = await storage.jobs.submit(ApplyCommandRequest(command=Command(pin="popularity")))
    assert epoch.plans["default"].allocation.shares == {"popularity": 1, "random": 0}


async def test_failed_counting_is_reported_and_does_not_block_a_pin(worker, storage, monkeypatch):
    async with worker.run_loops():
        monkeypatch.setattr(storage.metrics, "credit_hits", Mock(side_effect=UnavailableError("?")))
        epoch = await storage.jobs.submit(ApplyCommandRequest(command=Command(pin="popularity")))
        await storage.jobs.submit(EndEpochRequest())
        status = await storage.worker_status.get_status()
    assert (epoch.number, status.counting_error) == (2, "?")


async def test_failed_epoch_is_reported_until_one_succeeds(worker, storage, clock, monkeypatch):
    async with worker.run_loops():
        pass
    clock.now += 1e6
    with monkeypatch.context() as patch:
        patch.setattr(storage.artifacts, "save", Mock(side_effect=UnavailableError("Disk full")))
        async with worker.run_loops():
            assert (await storage.worker_status.get_status()).epoch_error == "Disk full"
    async with worker.run_loops():
        status = await storage.worker_status.get_status()
    assert (status.epoch_error, status.scheduled_at) == (None, clock.now)
