"""The I/O around `ServingState.recommend`: batching, remote calls and impression logging."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from armlane.common.clock import Clock
from armlane.errors import InputError, UnavailableError
from armlane.serving.batcher import Batcher
from armlane.serving.remote_client import RemoteArmClient
from armlane.serving.requests import (
    NO_FILTERS,
    RecommendationRequest,
    RecommendationResult,
    RemoteCallRequired,
    RemoteReply,
    RequestFilters,
)
from armlane.serving.rule_validation import prefix_error_field
from armlane.serving.serving_state import ArmPreview
from armlane.serving.state_sync import StateSynchroniser
from armlane.serving.stored_rules import StoredRules
from armlane.storage.redis.impression_queue import ImpressionQueue

logger = logging.getLogger(__name__)


class RecommendationService:
    def __init__(
        self,
        synchroniser: StateSynchroniser,
        impression_queue: ImpressionQueue,
        remote_client: RemoteArmClient,
        clock: Clock,
    ) -> None:
        self._synchroniser = synchroniser
        self._impression_queue = impression_queue
        self._remote_client = remote_client
        self._clock = clock
        self._batcher = Batcher[RecommendationRequest, RecommendationResult | RemoteCallRequired](
            self._recommend_batch
        )
        self._is_logging_failing = False

    async def recommend(self, request: RecommendationRequest) -> RecommendationResult:
        """Return the list of the user's arm, and log it as an impression if it is tracked."""
        if request.filters and request.filters.needs_impressions:
            filters = await self._exclude_shown_items(request.user_id, request.filters)
            request = request._replace(filters=filters)
        result = await self._batcher.submit(request)
        # A loop, because a new epoch can reassign the user during the remote call.
        while isinstance(result, RemoteCallRequired):
            item_ids = await self._remote_client.fetch_item_ids(
                result.arm_name, result.arm, request
            )
            reply = RemoteReply(arm_name=result.arm_name, item_ids=item_ids)
            result = await self._batcher.submit(request._replace(remote_reply=reply))
        return result

    async def recommend_page(
        self, requests: Sequence[RecommendationRequest]
    ) -> list[RecommendationResult]:
        """Return one list for each request, without the items of the lists before it."""
        # All are validated first, so that no list is logged for a page that is then refused.
        state = await self._synchroniser.get_current_state()
        for index, request in enumerate(requests):
            with prefix_error_field(f"lists.{index}"):
                state.validate_request(request)
        results = []
        shown_ids: list[str] = []
        for request in requests:
            filters = request.filters or NO_FILTERS
            filters = replace(filters, exclude=[*filters.exclude, *shown_ids])
            results.append(await self.recommend(request._replace(filters=filters)))
            shown_ids += results[-1].impression.item_ids
        return results

    async def preview_arms(
        self, request: RecommendationRequest, draft_rules: StoredRules | None = None
    ) -> list[ArmPreview]:
        """Return the list that each arm would serve. No impression is logged."""
        state = await self._synchroniser.get_current_state()
        remote_replies = {
            arm_name: await self._remote_client.fetch_item_ids(arm_name, arm, request)
            for arm_name, arm in state.get_remote_arms(request.placement).items()
        }
        return state.preview(request, self._clock(), remote_replies, draft_rules)

    async def _exclude_shown_items(self, user_id: str, filters: RequestFilters) -> RequestFilters:
        try:
            impressions = await self._impression_queue.get_open_impressions(user_id)
        except UnavailableError:
            # A repeated item is better than no list.
            return filters
        return filters.exclude_shown_items(impressions)

    async def _recommend_batch(
        self, requests: Sequence[RecommendationRequest]
    ) -> Sequence[RecommendationResult | RemoteCallRequired | InputError]:
        state = await self._synchroniser.get_current_state()
        results = state.recommend(requests, self._clock())
        impressions = [
            result.impression
            for request, result in zip(requests, results, strict=True)
            if request.is_tracked and isinstance(result, RecommendationResult)
        ]
        try:
            await self._impression_queue.enqueue(impressions)
        except UnavailableError as error:
            if not self._is_logging_failing:
                logger.warning("Serving lists without logging their impressions: %s", error)
            self._is_logging_failing = True
        else:
            self._is_logging_failing = False
        return results
