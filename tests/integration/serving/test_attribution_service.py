"""Attribution on real Redis and SQL, with an injected clock and without a worker."""

from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from armlane.data.attribution_windows import AttributionWindows
from armlane.data.impressions import make_impression_id
from armlane.serving.feedback_service import FeedbackService
from armlane.serving.user_service import UserService
from armlane.settings import Settings
from armlane.storage.container import StorageContainer
from armlane.storage.sql import attribution_repository
from armlane.storage.sql.attribution_repository import AttributionRepository
from tests.harness.plans import make_epoch
from tests.harness.records import make_event, make_impression

pytestmark = pytest.mark.anyio

START = 1_700_000_000.0
HOUR = 3600
WINDOWS = AttributionWindows(default_seconds=1800, purchase_seconds=24 * HOUR, grace_seconds=HOUR)


class Shop:
    def __init__(self, storage, data_directory):
        self.storage = storage
        self.clock = Mock(return_value=START)
        self._synchroniser = AsyncMock()
        self._synchroniser.get_current_state.return_value = SimpleNamespace(epoch=make_epoch())
        self.users = UserService(self._synchroniser, storage, data_directory, self.clock)

    async def show_lists(self, item_lists, user_id="ada"):
        """Log one impression for each list, a millisecond apart, and return their ids."""
        impressions = []
        for item_ids in item_lists:
            self.clock.return_value += 0.001
            impression_id = make_impression_id(self.clock())
            fields = {"user_id": user_id, "served_at": self.clock(), "source_runs": ()}
            impressions.append(make_impression(impression_id, item_ids=item_ids, **fields))
        await self.storage.impression_queue.enqueue(impressions)
        self.storage.metrics.record_impressions(impressions)
        return [impression.id for impression in impressions]

    async def expire_redis(self, seconds):
        self.clock.return_value += seconds
        await self.storage.impression_queue.delete_all_open_impressions()

    async def record_events(self, events, windows=WINDOWS):
        service = FeedbackService(self._synchroniser, self.storage, windows, self.clock)
        return await service.record_events(events)

    async def attribute_event(self, windows=WINDOWS, **fields):
        """Record an event, by default ada's click on the lamp, and return its impression id."""
        self.clock.return_value += 0.001
        defaults = {"item_id": "lamp", "occurred_at": self.clock()}
        await self.record_events([make_event(str(self.clock()), **defaults | fields)], windows)
        return list(self.storage.events.stream_events())[-1].impression_id


@pytest.fixture
async def shop(tmp_path, redis_server, database_url):
    settings = Settings(data_dir=tmp_path, redis_url=redis_server.url, database_url=database_url)
    storage = StorageContainer(settings)
    storage.epochs.publish_epoch(make_epoch())
    yield Shop(storage, tmp_path)
    await storage.close()


async def test_prompt_click_reads_no_history(shop, monkeypatch):
    monkeypatch.delattr(AttributionRepository, "load_history")
    [impression_id] = await shop.show_lists([["lamp"]])
    assert await shop.attribute_event() == impression_id
    assert await shop.attribute_event(recommendation_id=impression_id) == impression_id
    assert await shop.attribute_event(item_id="organic") is None


async def test_purchase_hours_later_goes_to_the_clicked_list(shop):
    [clicked_id] = await shop.show_lists([["lamp"]])
    await shop.attribute_event()
    await shop.expire_redis(5 * HOUR)
    await shop.show_lists([["lamp"]])
    assert await shop.attribute_event(type="purchase") == clicked_id


async def test_late_click_counts_only_within_the_grace_period(shop):
    [impression_id] = await shop.show_lists([["lamp"]])
    await shop.expire_redis(HOUR)
    assert await shop.attribute_event(occurred_at=START + 60) == impression_id
    assert await shop.attribute_event() is None
    await shop.expire_redis(HOUR)
    assert await shop.attribute_event(occurred_at=START + 60) is None


async def test_placement_window_outlasts_redis(shop):
    windows = AttributionWindows(default_seconds=1800, seconds_by_placement={"default": 9 * HOUR})
    [impression_id] = await shop.show_lists([["lamp"]])
    await shop.expire_redis(8 * HOUR)
    assert await shop.attribute_event(windows) == impression_id


async def test_click_finds_impression_that_left_the_full_list(shop):
    impression_ids = await shop.show_lists([["lamp"]] + [["stove"]] * 100)
    assert await shop.attribute_event() == impression_ids[0]


async def test_thousand_clicks_on_hundred_long_lists_are_all_attributed(shop):
    await shop.show_lists([[str(item) for item in range(100)]] * 100)
    await shop.show_lists([["lamp"]], user_id="bob")
    clicks = [
        make_event(str(index), item_id=str(index % 100), occurred_at=shop.clock())
        for index in range(1000)
    ]
    other_click = clicks[0]._replace(user_id="bob", item_id="lamp")
    assert (await shop.record_events([*clicks, other_click])).attributed_count == 1001


async def test_heavy_user_does_not_displace_the_history_of_others(shop, monkeypatch):
    monkeypatch.setattr(attribution_repository, "MAX_ROWS_PER_USER", 3)
    monkeypatch.setattr(attribution_repository, "TYPICAL_ROWS_PER_USER", 5)
    other_ids = await shop.show_lists([["lamp"]], user_id="bob")
    heavy_ids = await shop.show_lists([["lamp"]] * 20)
    purchases = [make_event("", user_id=user_id, type="purchase") for user_id in ("ada", "bob")]
    history = AttributionRepository(shop.storage.database).load_history(purchases, since=0)
    assert {impression.id for impression in history.impressions} == {*other_ids, *heavy_ids[-3:]}


@pytest.mark.parametrize("is_cached", [True, False], ids=["redis", "sql"])
async def test_visitors_list_is_open_to_both_ids_after_merge(shop, is_cached):
    [impression_id] = await shop.show_lists([["lamp"]], user_id="visitor")
    await shop.users.merge_visitor("visitor", "ada")
    if not is_cached:
        await shop.expire_redis(0)
    for user_id in ("ada", "visitor"):
        assert await shop.attribute_event(user_id=user_id, type="purchase") == impression_id
        assert await shop.attribute_event(user_id=user_id, recommendation_id=impression_id)
    assert await shop.attribute_event(user_id="bob", recommendation_id=impression_id) is None


async def test_backfill_from_before_erasure_is_not_stored(shop):
    shop.storage.users.erase_users(["ada"], erased_at=START - 100)
    events = [
        make_event("other user", user_id="bob", occurred_at=START - 200),
        make_event("before", occurred_at=START - 200),
        make_event("after", occurred_at=START - 50),
    ]
    assert (await shop.record_events(events)).erased_indices == (1,)
    assert [event.event_id for event in shop.storage.events.stream_events()] == [
        "other user",
        "after",
    ]
