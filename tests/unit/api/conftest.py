"""The whole ASGI application, called in process, over stubbed services."""

from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock, create_autospec

import httpx
import pytest
from fastapi import APIRouter

from armlane.api.app import create_app
from armlane.api.tokens import sign_token
from armlane.data.impressions import Impression
from armlane.serving.admin_service import AdminService
from armlane.serving.feedback_service import FeedbackResult
from armlane.serving.item_service import ItemService
from armlane.serving.requests import RecommendationResult
from armlane.settings import Settings
from armlane.storage.api_keys import ApiKeys
from armlane.storage.sql.item_repository import ItemEditResult
from tests.harness.plans import make_epoch

KEYS = ApiKeys(api_key="api-key", admin_key="admin-key")
NOW = 1_700_000_000.0


def recommend_lamp(request):
    impression = Impression(
        id=request.impression_id or "impression-1",
        user_id=request.user_id,
        epoch=3,
        arm="mf",
        is_fallback=False,
        served_at=NOW,
        item_ids=["lamp"],
    )
    return RecommendationResult(impression=impression, scores=[0.5])


def accept_events(events):
    return FeedbackResult(accepted_count=len(events), duplicate_count=0, attributed_count=0)


@pytest.fixture
def services():
    """The catalogue holds one item, "lamp", which every list consists of."""
    admin = create_autospec(AdminService, instance=True)
    admin.end_epoch.return_value = make_epoch()
    admin.apply_command.return_value = make_epoch()
    admin.get_plan.return_value = make_epoch().get_plan("default")
    items = create_autospec(ItemService, instance=True)
    items.upsert_items.return_value = ItemEditResult(["lamp"], known_count=0, changes=None)
    state = SimpleNamespace(epoch=make_epoch(), catalogue=Mock(items={"lamp": 0}))
    return SimpleNamespace(
        settings=Settings(),
        keys=KEYS,
        clock=Mock(return_value=NOW),
        synchroniser=SimpleNamespace(cached_state=state),
        recommendations=SimpleNamespace(recommend=AsyncMock(side_effect=recommend_lamp)),
        feedback=SimpleNamespace(record_events=AsyncMock(side_effect=accept_events)),
        items=items,
        admin=admin,
    )


@pytest.fixture
async def http(services):
    """A client with the admin key."""
    transport = httpx.ASGITransport(create_app(services, APIRouter()), raise_app_exceptions=False)
    headers = {"Authorization": f"Bearer {KEYS.admin_key}"}
    async with httpx.AsyncClient(
        transport=transport, base_url="http://armlane.test", headers=headers
    ) as client:
        yield client


@pytest.fixture
def token_headers():
    """The headers of a browser whose token is for the user "ada"."""
    return {"Authorization": f"Bearer {sign_token(KEYS, 'browser', 'ada', 60)}"}
