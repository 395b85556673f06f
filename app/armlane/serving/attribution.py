"""Attribution of a feedback event to the impression that caused it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from armlane.data.attribution_windows import AttributionWindows
from armlane.data.events import Event
from armlane.data.impressions import Impression, make_anonymous_user_id
from armlane.data.merchandising import PINNED_SOURCE

MAX_CLOCK_SKEW_SECONDS = 60
"""How far a caller's clock may lag behind the service's."""

PRECEDING_TYPES = {
    "add_to_cart": ("click",),
    "purchase": ("click", "add_to_cart"),
    "refund": ("purchase",),
}
"""An event goes to the impression of an earlier one on its item, of the first type that has one."""

_get_served_at = attrgetter("served_at")


class Attributor:
    """Matches events to the impressions that were added to it, in time linear in both."""

    def __init__(self, windows: AttributionWindows) -> None:
        self._windows = windows
        self._by_user_and_id: dict[tuple[str, str], Impression] = {}
        """After a merge, Redis holds an impression under both the visitor and the user."""
        self._by_user_and_item: dict[tuple[str, str], list[Impression]] = defaultdict(list)
        self._unindexed_by_user: dict[str, list[Impression]] = defaultdict(list)
        """Indexing by item is deferred, because most events name their impression."""
        self._attributed_ids: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
        """By user, item and event type, the ordered set of impression ids. The latest is last."""

    def add_impressions(self, impressions: Iterable[Impression]) -> None:
        """They must not be older than any that were added before the last attribution."""
        for impression in impressions:
            key = (impression.user_id, impression.id)
            if key not in self._by_user_and_id:
                self._by_user_and_id[key] = impression
                self._unindexed_by_user[impression.user_id].append(impression)

    def add_attributed_events(self, events: Iterable[Event]) -> None:
        """Add stored events, oldest first, for later ones to follow."""
        for event in events:
            if event.impression_id is not None:
                self._record_attribution(event, event.impression_id)

    def get_impression(self, user_id: str, impression_id: str) -> Impression | None:
        """Return the impression, if it is the user's own or an anonymous one."""
        if impression := self._by_user_and_id.get((user_id, impression_id)):
            return impression
        return self._by_user_and_id.get((make_anonymous_user_id(impression_id), impression_id))

    def has_item(self, user_id: str, item_id: str) -> bool:
        """Return whether any of the user's impressions has the item."""
        return bool(self._find_candidates(user_id, item_id))

    def attribute_events(self, events: Sequence[Event], now: float) -> list[Impression | None]:
        """Return the impression of each event. They are processed in order of event time."""
        impressions: list[Impression | None] = [None] * len(events)
        timestamps = [event.occurred_at for event in events]
        for index in sorted(range(len(events)), key=timestamps.__getitem__):
            event = events[index]
            if impression := self._find_impression(event, now):
                self._record_attribution(event, impression.id)
                impressions[index] = impression
        return impressions

    def _find_impression(self, event: Event, now: float) -> Impression | None:
        if event.recommendation_id is not None:
            return self._find_named_impression(event, event.recommendation_id, now)
        for impression in self._generate_preceding_impressions(event):
            if self._is_open(impression, event, now):
                return impression
        return None if event.type == "refund" else self._find_newest_impression(event, now)

    def _find_newest_impression(self, event: Event, now: float) -> Impression | None:
        candidates = self._find_candidates(event.user_id, event.item_id)
        latest_time = event.occurred_at + MAX_CLOCK_SKEW_SECONDS
        for index in reversed(range(bisect_right(candidates, latest_time, key=_get_served_at))):
            if self._is_open(candidates[index], event, now):
                return candidates[index]
        return None

    def _find_named_impression(
        self, event: Event, impression_id: str, now: float
    ) -> Impression | None:
        impression = self.get_impression(event.user_id, impression_id)
        if impression is None or not self._is_open(impression, event, now):
            return None
        return impression if event.item_id in _list_creditable_items(impression) else None

    def _generate_preceding_impressions(self, event: Event) -> Iterator[Impression]:
        for event_type in PRECEDING_TYPES.get(event.type, ()):
            impression_ids = self._attributed_ids.get(
                (event.user_id, event.item_id, event_type), {}
            )
            for impression_id in reversed(impression_ids):
                if impression := self.get_impression(event.user_id, impression_id):
                    yield impression

    def _is_open(self, impression: Impression, event: Event, now: float) -> bool:
        opens_at = impression.served_at - MAX_CLOCK_SKEW_SECONDS
        window_seconds = self._windows.get_window_seconds(impression.placement, event.type)
        closes_at = impression.served_at + window_seconds
        is_dated_inside = opens_at <= event.occurred_at <= closes_at
        return is_dated_inside and now <= closes_at + self._windows.grace_seconds

    def _find_candidates(self, user_id: str, item_id: str) -> Sequence[Impression]:
        """Return the user's impressions that have the item, oldest first."""
        for impression in sorted(self._unindexed_by_user.pop(user_id, ()), key=_get_served_at):
            for shown_item_id in _list_creditable_items(impression):
                self._by_user_and_item[user_id, shown_item_id].append(impression)
        return self._by_user_and_item.get((user_id, item_id), ())

    def _record_attribution(self, event: Event, impression_id: str) -> None:
        impression_ids = self._attributed_ids[event.user_id, event.item_id, event.type]
        impression_ids.pop(impression_id, None)
        impression_ids[impression_id] = None


def _list_creditable_items(impression: Impression) -> Sequence[str]:
    """No arm chose a pinned item."""
    if all(source != PINNED_SOURCE for source, _ in impression.source_runs):
        return impression.item_ids
    positions = zip(impression.item_ids, impression.get_sources(), strict=True)
    return [item_id for item_id, source in positions if source != PINNED_SOURCE]
