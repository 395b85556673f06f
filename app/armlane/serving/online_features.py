"""The feature stage: each user's history in the snapshot, merged with the events since."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from armlane.common.array_types import HashArray, IntArray
from armlane.data.context import bucket_history_lengths
from armlane.data.event_columns import EventColumns
from armlane.data.events import Interaction
from armlane.data.id_index import IdIndex, hash_ids
from armlane.data.interactions import MAX_ITEMS_PER_USER
from armlane.data.item_features import ItemFeatures
from armlane.data.query import QueryBatch
from armlane.data.sequences import EventSequences
from armlane.data.snapshot import Snapshot
from armlane.data.trends import TrendTracker
from armlane.serving.catalogue_view import CatalogueView
from armlane.serving.requests import RecommendationRequest, ResolvedRequest


class RecentEvents:
    """The events since the snapshot, in arrays that grow by doubling."""

    def __init__(self) -> None:
        self._buffer = EventColumns.empty()
        self._event_count = 0
        self._event_indices_by_user: dict[int, list[int]] = defaultdict(list)

    def append(self, user_hashes: Iterable[int], events: EventColumns) -> None:
        start = self._event_count
        self._event_count += len(events.item_indices)
        if self._event_count > len(self._buffer.item_indices):
            capacity = 2 * self._event_count
            self._buffer = EventColumns._make(np.resize(array, capacity) for array in self._buffer)
        for buffer_column, column in zip(self._buffer, events, strict=True):
            buffer_column[start : self._event_count] = column
        for event_index, user_hash in enumerate(user_hashes, start):
            self._event_indices_by_user[user_hash].append(event_index)

    def erase_user(self, user_hash: int) -> None:
        self._event_indices_by_user.pop(user_hash, None)

    def select_users(self, user_hashes: Sequence[int]) -> EventColumns | None:
        """Return these users' events, if any. A user's index is their index in `user_hashes`."""
        event_indices: list[int] = []
        user_indices: list[int] = []
        for user_index, user_hash in enumerate(user_hashes):
            if user_events := self._event_indices_by_user.get(user_hash):
                user_events = user_events[-MAX_ITEMS_PER_USER:]
                event_indices += user_events
                user_indices += [user_index] * len(user_events)
        if not event_indices:
            return None
        events = self._buffer.take(np.array(event_indices))
        return events._replace(user_indices=np.array(user_indices, np.int32))


class OnlineFeatures:
    """Gives a query the features that it will have after the next snapshot."""

    def __init__(self, snapshot: Snapshot, catalogue: CatalogueView) -> None:
        self._trends = TrendTracker(snapshot.trends)
        self._item_features = ItemFeatures(self._trends)
        self._snapshot = snapshot
        self._catalogue = catalogue
        self._recent_events = RecentEvents()
        self._counted_pairs: set[tuple[int, int]] = set()
        self._erased_user_hashes: set[int] = set()

    def erase_users(self, user_hashes: Iterable[int]) -> None:
        for user_hash in user_hashes:
            self._erased_user_hashes.add(user_hash)
            self._recent_events.erase_user(user_hash)

    def add_interactions(self, interactions: Sequence[Interaction]) -> None:
        users = IdIndex()
        events = EventColumns.from_interactions(interactions, users, self._catalogue.items)
        user_hashes = hash_ids(users.ids)[events.user_indices]
        self._recent_events.append(user_hashes.tolist(), events)
        self._trends.add_items(len(self._catalogue.items))
        if counted := self._find_first_positive_events(user_hashes, events):
            self._trends.add_events(events.item_indices[counted], events.timestamps[counted])

    def refresh_item_features(self, now: float) -> None:
        """Call this after the catalogue has changed, by an edit or by the passage of time."""
        availability = self._catalogue.availability
        self._trends.add_items(len(self._catalogue.items))
        self._item_features = ItemFeatures(
            trends=self._trends,
            hidden_mask=availability.get_hidden_mask(now),
            published_at=availability.published_at,
        )

    def resolve_requests(self, requests: Sequence[RecommendationRequest]) -> list[ResolvedRequest]:
        """Look up the users. History lengths are the snapshot's, so a click changes no arm."""
        user_hashes = hash_ids([request.user_id for request in requests])
        user_indices = self._snapshot.users.find_users(user_hashes)
        history_features = bucket_history_lengths(self._snapshot.history_lengths[user_indices])
        rows = zip(
            requests, user_hashes.tolist(), user_indices.tolist(), history_features, strict=True
        )
        resolved_requests = []
        for batch_index, (request, user_hash, user_index, history) in enumerate(rows):
            context = f"{request.context}&{history}" if request.context else history
            resolved = ResolvedRequest(request, batch_index, user_hash, user_index, context)
            resolved_requests.append(resolved)
        return resolved_requests

    def load_queries(self, resolved_requests: Sequence[ResolvedRequest]) -> QueryBatch:
        """Return a query for each request. Either all of them have an anchor item, or none has."""
        requests = [resolved.request for resolved in resolved_requests]
        user_hashes = [resolved.user_hash for resolved in resolved_requests]
        user_indices = np.array([resolved.user_index for resolved in resolved_requests], np.int32)
        if self._erased_user_hashes:
            user_indices[[user_hash in self._erased_user_hashes for user_hash in user_hashes]] = -1
        events = self._recent_events.select_users(user_hashes)

        item_count = len(self._catalogue.items)
        interactions = self._snapshot.interactions.select_users(user_indices)
        if events is not None:
            interactions = interactions.add_events(events, len(requests), item_count)
        elif interactions.item_count != item_count:
            interactions = replace(interactions, item_count=item_count)

        def load_sequences(query_indices: IntArray, length: int) -> EventSequences:
            stored = self._snapshot.sequences.select_users(user_indices[query_indices], length)
            selected_hashes = [user_hashes[query_index] for query_index in query_indices.tolist()]
            if (recent := self._recent_events.select_users(selected_hashes)) is None:
                return stored
            return stored.add_events(recent, len(query_indices), length)

        return QueryBatch(
            interactions=interactions,
            user_indices=user_indices,
            load_sequences=load_sequences,
            items=self._item_features,
            anchor_items=self._find_anchor_items(requests),
        )

    def _find_first_positive_events(
        self, user_hashes: HashArray, events: EventColumns
    ) -> list[int]:
        """Return the indices of the events that trends count: a user's first on an item."""
        stored = self._snapshot.interactions
        user_indices = self._snapshot.users.find_users(user_hashes).tolist()
        pairs = list(zip(user_hashes.tolist(), events.item_indices.tolist(), strict=True))
        event_indices = []
        for event_index in np.flatnonzero(events.is_positive).tolist():
            pair = pairs[event_index]
            if pair not in self._counted_pairs:
                self._counted_pairs.add(pair)
                if not stored.has_positive_entry(user_indices[event_index], pair[1]):
                    event_indices.append(event_index)
        return event_indices

    def _find_anchor_items(self, requests: Sequence[RecommendationRequest]) -> IntArray | None:
        if requests[0].anchor_item_id is None:
            return None
        items = self._catalogue.items
        indices = [items.get(request.anchor_item_id or "", -1) for request in requests]
        return np.array(indices, np.int32)
