"""Records feedback: attributes the events, commits them, and notifies every process."""

import asyncio
from collections.abc import Awaitable, Sequence
from enum import Enum, auto
from itertools import accumulate, chain, compress, pairwise
from math import inf
from typing import NamedTuple, Self

from armlane.common.clock import Clock
from armlane.data.attribution_windows import AttributionWindows
from armlane.data.events import Event
from armlane.serving.attribution_service import AttributionService
from armlane.serving.batcher import Batcher
from armlane.serving.state_sync import StateSynchroniser
from armlane.storage.container import StorageContainer

MIN_BACKFILL_AGE_SECONDS = 1
"""Only older events are checked against the erasures, which costs a query."""


class _Outcome(Enum):
    ATTRIBUTED = auto()
    UNATTRIBUTED = auto()
    DUPLICATE = auto()
    ERASED = auto()


class FeedbackResult(NamedTuple):
    accepted_count: int
    duplicate_count: int
    attributed_count: int
    """Accepted events that were attributed to an impression."""
    erased_indices: Sequence[int] = ()
    """Of the events that were not stored, because they precede their user's erasure."""

    @classmethod
    def from_outcomes(cls, outcomes: list[_Outcome]) -> Self:
        attributed_count = outcomes.count(_Outcome.ATTRIBUTED)
        return cls(
            accepted_count=attributed_count + outcomes.count(_Outcome.UNATTRIBUTED),
            duplicate_count=outcomes.count(_Outcome.DUPLICATE),
            attributed_count=attributed_count,
            erased_indices=tuple(
                index for index, outcome in enumerate(outcomes) if outcome is _Outcome.ERASED
            ),
        )


class FeedbackService:
    def __init__(
        self,
        synchroniser: StateSynchroniser,
        storage: StorageContainer,
        windows: AttributionWindows,
        clock: Clock,
    ) -> None:
        self._synchroniser = synchroniser
        self._storage = storage
        self._attribution = AttributionService(synchroniser, storage, windows)
        self._clock = clock
        self._batcher = Batcher[Sequence[Event], FeedbackResult](self._record_batch)

    def record_events(self, events: Sequence[Event]) -> Awaitable[FeedbackResult]:
        """The result is available once the events are committed to SQL."""
        return self._batcher.submit(events)

    async def _record_batch(self, requests: Sequence[Sequence[Event]]) -> list[FeedbackResult]:
        """Commit the events of all `requests` in one transaction, and count them by request."""
        now = self._clock()
        events = list(chain.from_iterable(requests))
        is_storable = await self._check_erasures(events, now)
        stored_outcomes = iter(await self._store_events(list(compress(events, is_storable)), now))
        outcomes = [next(stored_outcomes) if each else _Outcome.ERASED for each in is_storable]

        offsets = accumulate(map(len, requests), initial=0)
        return [
            FeedbackResult.from_outcomes(outcomes[start:end]) for start, end in pairwise(offsets)
        ]

    async def _check_erasures(self, events: Sequence[Event], now: float) -> list[bool]:
        """Return whether each event is later than any erasure of its user."""
        latest_time = now - MIN_BACKFILL_AGE_SECONDS
        user_ids = {event.user_id for event in events if event.occurred_at < latest_time}
        if not user_ids:
            return [True] * len(events)
        erasure_times = await asyncio.to_thread(self._storage.users.find_erasure_times, user_ids)
        return [event.occurred_at > erasure_times.get(event.user_id, -inf) for event in events]

    async def _store_events(self, events: Sequence[Event], now: float) -> list[_Outcome]:
        events = await self._attribution.attribute_events(events, now)
        appended = await asyncio.to_thread(self._storage.events.append_events, events)
        await self._synchroniser.publish_changes(appended.changes)
        return list(map(_get_outcome, events, appended.is_new, strict=True))


def _get_outcome(event: Event, is_new: bool) -> _Outcome:
    if not is_new:
        return _Outcome.DUPLICATE
    return _Outcome.UNATTRIBUTED if event.impression_id is None else _Outcome.ATTRIBUTED
