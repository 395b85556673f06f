"""The I/O around `Attributor`: finds the impressions that a batch of events can belong to."""

import asyncio
from collections.abc import Sequence

from armlane.data.attribution_windows import AttributionWindows
from armlane.data.events import EVENT_TYPE_BY_NAME, Event
from armlane.data.impressions import make_anonymous_user_id
from armlane.errors import UnavailableError
from armlane.serving.attribution import MAX_CLOCK_SKEW_SECONDS, PRECEDING_TYPES, Attributor
from armlane.serving.state_sync import StateSynchroniser
from armlane.storage.container import StorageContainer
from armlane.storage.redis.impression_queue import FoundImpressions
from armlane.storage.sql.aliases import replace_user_ids
from armlane.storage.sql.attribution_repository import AttributionHistory, AttributionRepository

_EMPTY_HISTORY = AttributionHistory(alias_targets={}, impressions=[], attributed_events=[])


class AttributionService:
    """Redis suffices for a prompt click. Purchases, late events and long windows also read SQL."""

    def __init__(
        self,
        synchroniser: StateSynchroniser,
        storage: StorageContainer,
        windows: AttributionWindows,
    ) -> None:
        self._synchroniser = synchroniser
        self._queue = storage.impression_queue
        self._repository = AttributionRepository(storage.database)
        self._windows = windows
        self._longest_window_by_type = {
            event_type: windows.get_longest_window_seconds(event_type)
            for event_type in EVENT_TYPE_BY_NAME
        }

    async def attribute_events(self, events: Sequence[Event], now: float) -> Sequence[Event]:
        """Return `events`, with `impression_id` set on those that match an open impression."""
        cached = await self._find_cached_impressions(events)
        history = await self._load_history(self._select_uncached_events(events, cached, now))
        impressions = cached.impressions + history.impressions
        if not impressions:
            return events

        state = await self._synchroniser.get_current_state()
        settled_epoch = state.epoch.settled_epoch
        open_impressions = [each for each in impressions if each.epoch > settled_epoch]
        attributor = Attributor(self._windows)
        attributor.add_impressions(replace_user_ids(open_impressions, history.alias_targets))
        attributor.add_attributed_events(history.attributed_events)
        matches = attributor.attribute_events(replace_user_ids(events, history.alias_targets), now)
        return [
            event._replace(impression_id=impression.id) if impression else event
            for event, impression in zip(events, matches, strict=True)
        ]

    async def _find_cached_impressions(self, events: Sequence[Event]) -> FoundImpressions:
        try:
            user_items = [(event.user_id, event.item_id) for event in events]
            found = await self._queue.find_open_impressions(user_items)
            found_ids = {impression.id for impression in found.impressions}
            anonymous_user_items = [
                (make_anonymous_user_id(event.recommendation_id), event.item_id)
                for event in events
                if event.recommendation_id and event.recommendation_id not in found_ids
            ]
            anonymous = await self._queue.find_open_impressions(anonymous_user_items)
        except UnavailableError:
            user_ids = {event.user_id for event in events}
            return FoundImpressions(impressions=[], truncated_user_ids=user_ids)
        return found._replace(impressions=found.impressions + anonymous.impressions)

    def _select_uncached_events(
        self, events: Sequence[Event], cached: FoundImpressions, now: float
    ) -> list[Event]:
        """Return the events whose impressions cannot be decided without SQL."""
        index = Attributor(self._windows)
        index.add_impressions(cached.impressions)

        def is_uncached(event: Event) -> bool:
            if event.recommendation_id is not None:
                return index.get_impression(event.user_id, event.recommendation_id) is None
            if event.type in PRECEDING_TYPES:
                return True
            if now - self._get_earliest_impression_time(event) > self._queue.ttl_seconds:
                return True
            is_truncated = event.user_id in cached.truncated_user_ids
            return is_truncated and not index.has_item(event.user_id, event.item_id)

        return [each for each in events if is_uncached(each) and not self._is_expired(each, now)]

    async def _load_history(self, events: Sequence[Event]) -> AttributionHistory:
        if not events:
            return _EMPTY_HISTORY
        since = min(map(self._get_earliest_impression_time, events))
        return await asyncio.to_thread(self._repository.load_history, events, since)

    def _is_expired(self, event: Event, now: float) -> bool:
        """Return whether `event` is so old, as in a backfill, that no window can take it."""
        latest_window_end = event.occurred_at + self._longest_window_by_type[event.type]
        return now > latest_window_end + MAX_CLOCK_SKEW_SECONDS + self._windows.grace_seconds

    def _get_earliest_impression_time(self, event: Event) -> float:
        return event.occurred_at - self._longest_window_by_type[event.type]
