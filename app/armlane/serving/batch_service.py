"""Ranks lists for many users outside an API process, from the stored epoch and change log."""

import asyncio
from collections.abc import Sequence
from typing import cast

from numpy.random import Generator

from armlane.common.clock import Clock
from armlane.data.impressions import Impression
from armlane.data.snapshot import Snapshot
from armlane.errors import InputError, UnavailableError
from armlane.ranking.item_bandit import ItemBandit
from armlane.serving.remote_client import MAX_CONCURRENT_CALLS, RemoteArmClient
from armlane.serving.requests import (
    RecommendationRequest,
    RecommendationResult,
    RemoteCallRequired,
    RemoteReply,
)
from armlane.serving.serving_state import ServingState
from armlane.storage.artifacts.store import ArtifactStore
from armlane.storage.redis.impression_queue import ImpressionQueue
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.rule_repository import RuleRepository

MAX_QUEUED_IMPRESSIONS = 20_000
"""A batch waits above this length, so that it leaves room in the queue for live traffic."""
DRAIN_TIMEOUT_SECONDS = 60
DRAIN_POLL_SECONDS = 0.2


def load_serving_state(
    database: Database, artifacts: ArtifactStore, placement: str, rng: Generator
) -> ServingState:
    """Return the current state, with the models of `placement` only."""
    epoch = EpochRepository(database).get_latest_epoch()
    if epoch is None:
        raise InputError("No models have been trained yet; run `armlane serve` first")
    plan = epoch.get_plan(placement)
    if plan.config.is_similar:
        raise InputError(f"Placement {placement!r} lists similar items; expected one for users")
    state = ServingState(
        epoch=epoch,
        snapshot=artifacts.load(epoch.checkpoint.snapshot_version, Snapshot),
        item_bandit=ItemBandit.empty(),
        models={
            version: artifacts.load_model(
                version, plan.config.arm_specs[arm], plan.member_models.get(arm, ())
            )
            for arm, version in plan.models.items()
        },
        rng=rng,
    )
    state.rules.apply_changes(RuleRepository(database).list_latest_changes(after=0))
    state.apply_changes(EventRepository(database).get_changes(state.log_sequence))
    return state


class BatchService:
    def __init__(self, state: ServingState, remote_client: RemoteArmClient, clock: Clock) -> None:
        self._state = state
        self._remote_client = remote_client
        self._clock = clock
        self._remote_call_slots = asyncio.Semaphore(MAX_CONCURRENT_CALLS)

    async def recommend(
        self, requests: Sequence[RecommendationRequest]
    ) -> list[RecommendationResult]:
        """Return each user's list from the arm that the API would assign."""
        outcomes = self._state.recommend(requests, self._clock())
        remote_calls = {
            index: self._call_remote_arm(outcome, requests[index])
            for index, outcome in enumerate(outcomes)
            if isinstance(outcome, RemoteCallRequired)
        }
        if remote_calls:
            answered_requests = await asyncio.gather(*remote_calls.values())
            remote_outcomes = self._state.recommend(answered_requests, self._clock())
            for index, outcome in zip(remote_calls, remote_outcomes, strict=True):
                outcomes[index] = outcome
        # The placement is valid and the epoch is fixed, so there is no other outcome.
        return cast(list[RecommendationResult], outcomes)

    async def _call_remote_arm(
        self, call: RemoteCallRequired, request: RecommendationRequest
    ) -> RecommendationRequest:
        async with self._remote_call_slots:
            item_ids = await self._remote_client.fetch_item_ids(call.arm_name, call.arm, request)
        return request._replace(remote_reply=RemoteReply(call.arm_name, item_ids))


async def log_impressions(queue: ImpressionQueue, impressions: Sequence[Impression]) -> None:
    """Queue `impressions` as soon as the worker has caught up."""
    shards = await queue.get_shards()
    for _ in range(round(DRAIN_TIMEOUT_SECONDS / DRAIN_POLL_SECONDS)):
        if sum([await queue.get_length(shard) for shard in shards]) <= MAX_QUEUED_IMPRESSIONS:
            await queue.enqueue(impressions)
            return
        await asyncio.sleep(DRAIN_POLL_SECONDS)
    raise UnavailableError(
        f"The impression queue has not drained in {DRAIN_TIMEOUT_SECONDS} seconds; "
        "check that a worker is running"
    )
