"""The services on real Redis and SQLite, with an injected clock and without a worker."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import Mock

import pytest

from armlane.data.events import Event
from armlane.data.snapshot import Snapshot
from armlane.ranking.item_bandit import ItemBandit
from armlane.serving.container import ServiceContainer
from armlane.serving.feedback_service import FeedbackResult
from armlane.serving.requests import RecommendationRequest, RequestFilters
from armlane.settings import Settings
from armlane.storage.api_keys import ApiKeys
from armlane.storage.container import StorageContainer
from tests.harness.plans import make_epoch

pytestmark = pytest.mark.anyio

NOW = 1_700_000_000.0
ATTRIBUTION_SECONDS = 600
REQUEST = RecommendationRequest(user_id="ada", list_length=10)


@pytest.fixture
def clock():
    return Mock(return_value=NOW)


@pytest.fixture
async def settings(tmp_path, redis_server):
    """The settings of an installation whose first epoch is published, with no models."""
    settings = Settings(
        data_dir=tmp_path, redis_url=redis_server.url, attribution_seconds=ATTRIBUTION_SECONDS
    )
    storage = StorageContainer(settings)
    epoch = make_epoch(models={})
    checkpoint = replace(
        epoch.checkpoint,
        snapshot_version=storage.artifacts.save(Snapshot.empty(), 1, "snapshot"),
        item_bandit_version=storage.artifacts.save(ItemBandit.empty(), 1, "item-bandit"),
    )
    storage.epochs.publish_epoch(replace(epoch, checkpoint=checkpoint))
    await storage.close()
    return settings


@asynccontextmanager
async def run_services(settings, clock, rng):
    services = ServiceContainer(settings, ApiKeys.generate(), clock, rng)
    async with services.run():
        yield services


@pytest.fixture
async def services(settings, clock, rng):
    async with run_services(settings, clock, rng) as services:
        await services.items.upsert_items([{"item_id": "lamp"}, {"item_id": "stove"}])
        yield services


def make_click(event_id="event", item_id="lamp"):
    return Event(
        event_id=event_id,
        user_id="ada",
        item_id=item_id,
        type="click",
        value=None,
        grade=1,
        occurred_at=NOW,
        recommendation_id=None,
    )


async def recommend_item_ids(services, request=REQUEST):
    result = await services.recommendations.recommend(request)
    return sorted(result.impression.item_ids)


@pytest.mark.parametrize(
    ("elapsed_seconds", "expected_count"), [(ATTRIBUTION_SECONDS, 1), (ATTRIBUTION_SECONDS + 1, 0)]
)
async def test_click_is_attributed_only_within_window(
    services, clock, elapsed_seconds, expected_count
):
    await services.recommendations.recommend(REQUEST)
    clock.return_value += elapsed_seconds
    result = await services.feedback.record_events([make_click()._replace(occurred_at=clock())])
    assert result.attributed_count == expected_count


async def test_preview_logs_no_impression(services):
    await services.recommendations.preview_arms(REQUEST)
    result = await services.feedback.record_events([make_click()])
    assert result.attributed_count == 0


async def test_requests_in_one_commit_get_their_own_counts(services):
    await services.recommendations.recommend(REQUEST)
    results = await asyncio.gather(
        services.feedback.record_events([make_click("first"), make_click("second", "tent")]),
        services.feedback.record_events([]),
        services.feedback.record_events([make_click("first")]),
    )
    assert results == [
        FeedbackResult(accepted_count=2, duplicate_count=0, attributed_count=1),
        FeedbackResult(accepted_count=0, duplicate_count=0, attributed_count=0),
        FeedbackResult(accepted_count=0, duplicate_count=1, attributed_count=0),
    ]


async def test_other_replica_sees_acknowledged_click(services, settings, clock, rng):
    async with run_services(settings, clock, rng) as other_services:
        await services.feedback.record_events([make_click()])
        assert await recommend_item_ids(other_services) == ["stove"]


async def test_max_impressions_excludes_shown_items(services):
    request = REQUEST._replace(filters=RequestFilters(max_impressions=1))
    assert await recommend_item_ids(services, request) == ["lamp", "stove"]
    assert await recommend_item_ids(services, request) == []


async def test_lists_are_served_without_redis(services, redis_server):
    redis_server.stop()
    request = REQUEST._replace(filters=RequestFilters(max_impressions=1))
    assert await recommend_item_ids(services, request) == ["lamp", "stove"]


async def test_feedback_is_committed_without_redis(services, redis_server):
    redis_server.stop()
    assert (await services.feedback.record_events([make_click()])).accepted_count == 1


async def test_totals_report_missing_worker(services):
    assert not (await services.admin.get_totals()).is_worker_responsive
