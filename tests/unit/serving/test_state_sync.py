import asyncio
import threading
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock, create_autospec

import pytest

from armlane.data.events import ChangeBatch, Interaction
from armlane.errors import UnavailableError
from armlane.serving import state_sync
from armlane.serving.state_sync import StateSynchroniser
from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.storage.redis.routing_cache import RoutingCache, Watermarks
from tests.harness.plans import make_epoch

pytestmark = pytest.mark.anyio


class FakeEventLog:
    def __init__(self):
        self._interactions = []

    def append_click(self, item_id):
        """Commit a click, and return its ChangeBatch."""
        click = Interaction(user_id="ada", item_id=item_id, type="click", grade=1)
        self._interactions.append(click)
        return self._read(after=len(self._interactions) - 1)

    def truncate(self, length):
        del self._interactions[length:]

    def get_latest_sequence(self):
        return len(self._interactions)

    def get_changes(self, after):
        return self._read(after)

    def _read(self, after):
        return ChangeBatch(
            after_sequence=after,
            through_sequence=max(after, len(self._interactions)),
            interactions=self._interactions[after:],
        )


@pytest.fixture
def storage():
    """Storage in which epoch 1 is published, with empty artifacts."""
    storage = SimpleNamespace(
        events=FakeEventLog(),
        epochs=Mock(),
        rules=Mock(list_latest_changes=Mock(return_value=[])),
        artifacts=Mock(load=Mock(side_effect=lambda version, artifact_type: artifact_type.empty())),
        routing_cache=create_autospec(RoutingCache, instance=True),
        redis=AsyncMock(),
    )
    publish_epoch(storage, make_epoch(1))
    set_watermarks(storage)
    return storage


@pytest.fixture
async def synchroniser(storage, rng):
    """A synchroniser that serves epoch 1."""
    synchroniser = StateSynchroniser(storage, rng)
    await synchroniser.poll_database()
    return synchroniser


def make_retrained_epoch(number, log_sequence=0):
    epoch = make_epoch(number)
    checkpoint = replace(epoch.checkpoint, snapshot_version=str(number), log_sequence=log_sequence)
    return replace(epoch, checkpoint=checkpoint)


def publish_epoch(storage, epoch):
    storage.epochs.get_latest_epoch.return_value = epoch


def set_watermarks(storage, **fields):
    initial = Watermarks(published_epoch=1, required_epoch=1, log_sequence=0)
    storage.routing_cache.get_watermarks.return_value = initial._replace(**fields)


def block_artifact_loads(storage):
    """Return the event that unblocks them."""
    unblocked = threading.Event()

    def load_when_unblocked(version, artifact_type):
        assert unblocked.wait(30)
        return artifact_type.empty()

    storage.artifacts.load.side_effect = load_when_unblocked
    return unblocked


async def wait_for_background_tasks(previous_tasks):
    await asyncio.gather(*asyncio.all_tasks() - previous_tasks)


async def test_state_is_unavailable_before_first_epoch(storage, rng):
    publish_epoch(storage, None)
    set_watermarks(storage, published_epoch=0, required_epoch=0)
    with pytest.raises(UnavailableError, match="worker"):
        await StateSynchroniser(storage, rng).get_current_state()


async def test_request_sees_event_acknowledged_by_another_process(storage, synchroniser):
    storage.events.append_click("lamp")
    set_watermarks(storage, log_sequence=1)
    assert "lamp" in (await synchroniser.get_current_state()).catalogue.items


async def test_current_state_is_returned_without_reading_sql(storage, synchroniser):
    storage.events.get_changes = Mock()
    await synchroniser.get_current_state()
    storage.events.get_changes.assert_not_called()


async def test_request_waits_for_required_epoch(storage, synchroniser):
    publish_epoch(storage, make_epoch(2))
    set_watermarks(storage, published_epoch=2, required_epoch=2)
    assert (await synchroniser.get_current_state()).epoch.number == 2


async def test_epoch_that_is_not_required_loads_in_background(storage, synchroniser):
    publish_epoch(storage, make_epoch(2))
    set_watermarks(storage, published_epoch=2)
    previous_tasks = asyncio.all_tasks()
    assert (await synchroniser.get_current_state()).epoch.number == 1
    await wait_for_background_tasks(previous_tasks)
    assert synchroniser.cached_state.epoch.number == 2


async def test_slow_load_times_out_but_still_completes(storage, synchroniser, monkeypatch):
    monkeypatch.setattr(state_sync, "SYNC_TIMEOUT_SECONDS", 0.01)
    unblocked = block_artifact_loads(storage)
    publish_epoch(storage, make_retrained_epoch(2))
    set_watermarks(storage, required_epoch=2)
    previous_tasks = asyncio.all_tasks()
    stale_state = await synchroniser.get_current_state()
    unblocked.set()
    await wait_for_background_tasks(previous_tasks)
    assert (stale_state.epoch.number, synchroniser.cached_state.epoch.number) == (1, 2)


async def test_cached_state_is_served_while_redis_is_unavailable(storage, synchroniser):
    storage.routing_cache.get_watermarks.side_effect = UnavailableError("Redis is unavailable")
    assert (await synchroniser.get_current_state()).epoch.number == 1


async def test_requests_do_not_retry_sql_after_failure(storage, synchroniser):
    storage.events.get_changes = Mock(side_effect=UnavailableError("SQL is unavailable"))
    set_watermarks(storage, log_sequence=1)
    for _ in range(3):
        assert (await synchroniser.get_current_state()).log_sequence == 0
    storage.events.get_changes.assert_called_once()


async def test_requests_catch_up_again_after_successful_poll(storage, synchroniser, monkeypatch):
    set_watermarks(storage, log_sequence=1)
    with monkeypatch.context() as patch:
        patch.setattr(storage.events, "get_changes", Mock(side_effect=UnavailableError("SQL")))
        await synchroniser.get_current_state()
    await synchroniser.poll_database()
    storage.events.append_click("lamp")
    assert (await synchroniser.get_current_state()).log_sequence == 1


async def test_watermark_beyond_end_of_log_stops_at_end(storage, synchroniser):
    storage.events.append_click("lamp")
    set_watermarks(storage, log_sequence=99)
    assert (await synchroniser.get_current_state()).log_sequence == 1


async def test_log_is_read_again_if_local_commit_overlaps_read(storage, synchroniser):
    local_changes = storage.events.append_click("lamp")
    storage.events.append_click("stove")
    set_watermarks(storage, log_sequence=2)
    read_changes = storage.events.get_changes
    loop = asyncio.get_running_loop()

    def read_during_local_publish(after):
        asyncio.run_coroutine_threadsafe(synchroniser.publish_changes(local_changes), loop).result()
        return read_changes(after)

    storage.events.get_changes = read_during_local_publish
    assert (await synchroniser.get_current_state()).log_sequence == 2


async def test_published_changes_advance_watermark(storage, synchroniser):
    await synchroniser.publish_changes(storage.events.append_click("lamp"))
    storage.routing_cache.advance_log_sequence.assert_awaited_once_with(1)


async def test_published_changes_apply_locally_without_redis(storage, synchroniser):
    storage.routing_cache.advance_log_sequence.side_effect = UnavailableError("Redis")
    await synchroniser.publish_changes(storage.events.append_click("lamp"))
    assert "lamp" in synchroniser.cached_state.catalogue.items


async def test_poll_finds_changes_that_redis_does_not_announce(storage, synchroniser):
    storage.events.append_click("lamp")
    storage.epochs.get_latest_epoch.return_value = make_epoch(2)
    await synchroniser.poll_database()
    assert synchroniser.cached_state.epoch.number == 2
    assert "lamp" in synchroniser.cached_state.catalogue.items


async def test_new_epoch_replays_only_events_after_its_checkpoint(storage, synchroniser):
    storage.events.append_click("lamp")
    storage.events.append_click("stove")
    publish_epoch(storage, make_retrained_epoch(2, log_sequence=1))
    await synchroniser.poll_database()
    assert list(synchroniser.cached_state.catalogue.items) == ["stove"]


async def test_epoch_of_command_reuses_applied_changes_and_models(storage, synchroniser):
    await synchroniser.publish_changes(storage.events.append_click("lamp"))
    storage.events.get_changes = Mock()
    publish_epoch(storage, make_epoch(2))
    await synchroniser.require_epoch(make_epoch(2))
    state = synchroniser.cached_state
    assert (state.epoch.number, list(state.catalogue.items)) == (2, ["lamp"])
    storage.events.get_changes.assert_not_called()
    storage.artifacts.load_model.assert_called_once()


async def test_required_epoch_is_announced(storage, synchroniser):
    await synchroniser.require_epoch(make_epoch(2))
    storage.routing_cache.advance_required_epoch.assert_awaited_once_with(2)


async def test_required_epoch_never_replaces_later_one(storage, synchroniser):
    publish_epoch(storage, make_epoch(3))
    await synchroniser.require_epoch(make_epoch(2))
    assert synchroniser.cached_state.epoch.number == 3


async def test_epoch_that_only_redis_announces_is_not_served(storage, synchroniser):
    set_watermarks(storage, published_epoch=9, required_epoch=9)
    assert (await synchroniser.get_current_state()).epoch.number == 1


@pytest.mark.parametrize("restored_number", [1, 2])
async def test_restored_epoch_replaces_later_one(restored_number, storage, synchroniser):
    publish_epoch(storage, make_epoch(2))
    await synchroniser.poll_database()
    restored_epoch = make_epoch(restored_number, shares={"ease": 1.0})
    publish_epoch(storage, restored_epoch)
    await synchroniser.poll_database()
    assert synchroniser.cached_state.epoch == restored_epoch


async def test_event_that_database_has_lost_is_dropped(storage, synchroniser):
    await synchroniser.publish_changes(storage.events.append_click("lamp"))
    storage.events.truncate(0)
    await synchroniser.poll_database()
    await synchroniser.publish_changes(storage.events.append_click("stove"))
    assert list(synchroniser.cached_state.catalogue.items) == ["stove"]


async def test_sequence_reused_after_outage_is_read_again(storage, synchroniser, monkeypatch):
    await synchroniser.publish_changes(storage.events.append_click("lamp"))
    with monkeypatch.context() as patch:
        patch.setattr(storage.events, "get_latest_sequence", Mock(side_effect=UnavailableError("")))
        with pytest.raises(UnavailableError):
            await synchroniser.poll_database()
    storage.events.truncate(0)
    storage.events.append_click("stove")
    await synchroniser.poll_database()
    assert list(synchroniser.cached_state.catalogue.items) == ["stove"]


async def test_log_is_followed_while_restored_epoch_has_no_artifacts(storage, synchroniser):
    await synchroniser.publish_changes(storage.events.append_click("lamp"))
    storage.events.truncate(0)
    storage.artifacts.load.side_effect = CorruptArtifactError("Missing")
    with pytest.raises(CorruptArtifactError):
        await synchroniser.poll_database()
    await synchroniser.publish_changes(storage.events.append_click("stove"))
    assert "stove" in synchroniser.cached_state.catalogue.items


@pytest.fixture
async def synchroniser_with_corrupt_model(storage, synchroniser):
    storage.artifacts.load_model.side_effect = [CorruptArtifactError("Truncated"), "ease model"]
    epoch = make_epoch(2, shares={"mf": 0.5, "ease": 0.5}, models={"mf": "mf-2", "ease": "ease-2"})
    publish_epoch(storage, epoch)
    await synchroniser.require_epoch(epoch)
    return synchroniser


async def test_corrupt_model_does_not_block_other_models(synchroniser_with_corrupt_model):
    assert synchroniser_with_corrupt_model.cached_state.models == {"ease-2": "ease model"}


async def test_poll_reports_corrupt_model(storage, synchroniser_with_corrupt_model):
    storage.artifacts.load_model.side_effect = CorruptArtifactError("Truncated")
    with pytest.raises(CorruptArtifactError):
        await synchroniser_with_corrupt_model.poll_database()


async def test_poll_loads_repaired_model(storage, synchroniser_with_corrupt_model):
    storage.artifacts.load_model.side_effect = ["mf model"]
    await synchroniser_with_corrupt_model.poll_database()
    assert synchroniser_with_corrupt_model.cached_state.models["mf-2"] == "mf model"
