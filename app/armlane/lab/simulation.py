"""The simulation backend that calls an in-process service."""

from collections.abc import Iterator
from math import inf, isnan

import numpy as np

from armlane.common.array_types import IntArray
from armlane.data.catalogue import ItemRecord
from armlane.data.event_columns import EventColumns
from armlane.data.events import Event, EventType, Interaction, compute_grade
from armlane.data.id_index import IdIndex
from armlane.lab.dataset import DatasetCatalogue
from armlane.lab.in_process_service import InProcessService
from armlane.lab.runner import SharesByArm
from armlane.lab.user_simulator import ReactionBatch
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.serving.requests import RecommendationRequest
from armlane.stats.counts import Totals

START_DELAY_SECONDS = 86_400
"""From the last known rating to the first epoch, so that no session spans both."""
EPOCH_SECONDS = 60
EVENTS_PER_CHUNK = 20_000
DISMISSAL_GRADE = compute_grade("dismiss", value=None, hit_threshold=0)

_EVENT_TYPE_NAMES = [event_type.name.lower() for event_type in EventType]


class Simulation:
    """Translates between a dataset's indices and the service's ids, on a simulated clock."""

    def __init__(self, config: RoutingConfig, catalogue: DatasetCatalogue) -> None:
        self._service = InProcessService(config, np.random.default_rng(config.seed))
        self._catalogue = catalogue
        self._items = IdIndex(catalogue.item_ids)
        self._now = 0.0
        self._impression_ids: list[dict[int, str]] = []
        """By epoch index, then by user index."""

    def load_initial_data(self, known_events: EventColumns) -> SharesByArm:
        catalogue = self._catalogue
        records = [
            ItemRecord(item_id=item_id, expires_at=inf, details=catalogue.get_item_details(item_id))
            for item_id in catalogue.item_ids
        ]
        self._service.put_items(records)
        self._service.import_interactions(self._decode_events(known_events))
        self._now = float(known_events.timestamps.max(initial=0)) + START_DELAY_SECONDS
        return self.end_epoch(settle=True)

    def recommend(self, user_indices: IntArray, list_length: int) -> IntArray:
        users = user_indices.tolist()
        user_ids = self._catalogue.user_ids
        requests = [RecommendationRequest(user_ids[user], list_length) for user in users]
        impressions = [result.impression for result in self._service.recommend(requests, self._now)]
        self._impression_ids.append(
            {user: impression.id for user, impression in zip(users, impressions, strict=True)}
        )

        lengths = np.array([len(impression.item_ids) for impression in impressions], int)
        item_ids = [item_id for impression in impressions for item_id in impression.item_ids]
        item_lists = np.full((len(users), list_length), -1)
        item_lists[np.arange(list_length) < lengths[:, None]] = self._items.encode(item_ids)
        return item_lists

    def record_reactions(self, reactions: ReactionBatch) -> None:
        self._service.record_events(self._build_events(reactions), self._now)

    def end_epoch(self, *, settle: bool) -> SharesByArm:
        if settle and self._impression_ids:
            self._impression_ids[-1].clear()
        self._now += EPOCH_SECONDS
        return self._service.end_epoch(self._now, settle=settle).allocation.shares

    def get_totals(self) -> dict[str, Totals]:
        return self._service.get_totals()

    def _build_events(self, reactions: ReactionBatch) -> list[Event]:
        """The service reads the grades, so the events need no ids and no rating values."""
        event_id = ""
        value = None
        user_ids = self._catalogue.user_ids
        item_ids = self._catalogue.item_ids
        # Positional arguments halve the cost, and a run can have millions of events.
        return [
            Event(
                event_id,
                user_ids[user],
                item_ids[item],
                "dismiss" if isnan(grade) else "rating",
                value,
                DISMISSAL_GRADE if isnan(grade) else grade,
                self._now,
                self._impression_ids[epoch_index][user],
            )
            for epoch_index, user, item, grade in reactions
        ]

    def _decode_events(self, events: EventColumns) -> Iterator[list[Interaction]]:
        """Yield chunks, so that only one chunk of tuples is in memory at a time."""
        event_count = len(events.grades)
        for start in range(0, event_count, EVENTS_PER_CHUNK):
            chunk = events.take(np.arange(start, min(start + EVENTS_PER_CHUNK, event_count)))
            interactions = map(
                Interaction,
                [self._catalogue.user_ids[user] for user in chunk.user_indices.tolist()],
                [self._catalogue.item_ids[item] for item in chunk.item_indices.tolist()],
                [_EVENT_TYPE_NAMES[event_type] for event_type in chunk.event_types.tolist()],
                chunk.grades.tolist(),
                chunk.is_attributed.tolist(),
                chunk.timestamps.tolist(),
                strict=True,
            )
            yield list(interactions)
