"""The simulation backend that calls a running service over HTTP."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from armlane.client import Client
from armlane.common.array_types import IntArray
from armlane.data.event_columns import EventColumns
from armlane.data.events import HIT_GRADE
from armlane.data.id_index import IdIndex
from armlane.errors import ArmlaneError
from armlane.lab.dataset import DatasetCatalogue
from armlane.lab.runner import SharesByArm
from armlane.lab.user_simulator import Reaction, ReactionBatch
from armlane.schemas import FeedbackEvent, ItemEdit
from armlane.stats.counts import Totals

logger = logging.getLogger(__name__)

CONNECTION_COUNT = 8


def fetch_totals(client: Client) -> dict[str, Totals]:
    stats = client.call("GET", "/admin/stats")
    return {arm: Totals(**totals) for arm, totals in stats["arms"].items()}


class Replay:
    def __init__(
        self, client: Client, catalogue: DatasetCatalogue, report_progress: Callable[[float], None]
    ) -> None:
        """`report_progress` is called after each request, with its fraction of the epoch."""
        self._client = client
        self._catalogue = catalogue
        self._report_progress = report_progress
        self._items = IdIndex(catalogue.item_ids)
        self._recommendation_ids: list[dict[int, str]] = []
        """By epoch index, then by user index."""
        stats = client.call("GET", "/admin/stats")
        self._hit_threshold: float = stats["hit_threshold"]
        if stats["trained_on"]["interactions"]:
            logger.warning("The service already holds history, so recall will not be comparable")

    def load_initial_data(self, known_events: EventColumns) -> SharesByArm:
        self._client.put_items(map(self._build_item_edit, self._catalogue.item_ids))
        ratings = map(
            self._build_rating_event,
            known_events.user_indices.tolist(),
            known_events.item_indices.tolist(),
            known_events.grades.tolist(),
            strict=True,
        )
        self._send_events(
            rating | {"timestamp": timestamp} if timestamp else rating
            for rating, timestamp in zip(ratings, known_events.timestamps.tolist(), strict=True)
        )
        return self.end_epoch(settle=True)

    def recommend(self, user_indices: IntArray, list_length: int) -> IntArray:
        users = user_indices.tolist()
        user_ids = [self._catalogue.user_ids[user] for user in users]
        item_lists = np.full((len(users), list_length), -1)
        recommendation_ids = {}
        with ThreadPoolExecutor(CONNECTION_COUNT) as pool:
            replies = pool.map(partial(self._client.recommend, n=list_length), user_ids)
            for user, item_list, reply in zip(users, item_lists, replies, strict=True):
                # The service can hold items that the dataset lacks.
                items = [self._items.get(item["item_id"], -1) for item in reply["items"]]
                item_list[: len(items)] = items
                recommendation_ids[user] = reply["recommendation_id"]
                self._report_progress(1 / len(users))
        self._recommendation_ids.append(recommendation_ids)
        return item_lists

    def record_reactions(self, reactions: ReactionBatch) -> None:
        self._send_events(map(self._build_reaction_event, reactions))

    def end_epoch(self, *, settle: bool) -> SharesByArm:
        if settle and self._recommendation_ids:
            self._recommendation_ids[-1].clear()
        epoch = self._client.call("POST", "/admin/epochs", {"settle": settle}, timeout=None)
        return dict(epoch["shares"])

    def get_totals(self) -> dict[str, Totals]:
        return fetch_totals(self._client)

    def _send_events(self, events: Iterable[FeedbackEvent]) -> None:
        rejections = self._client.feedback(events)["rejected"]
        if rejections:
            raise ArmlaneError(
                f"The service rejected {len(rejections):,} events; "
                f"the first reason is: {rejections[0]['reason']}"
            )

    def _build_item_edit(self, item_id: str) -> ItemEdit:
        """An item without details is only created, so it keeps any that the service has."""
        details = self._catalogue.item_details.get(item_id)
        if details is None:
            return ItemEdit(item_id=item_id)
        return ItemEdit(
            item_id=item_id,
            title=details["title"],
            categories=details["categories"],
            properties=details["properties"],
        )

    def _build_reaction_event(self, reaction: Reaction) -> FeedbackEvent:
        user = reaction.user_index
        if reaction.is_dismissal:
            event = FeedbackEvent(
                user_id=self._catalogue.user_ids[user],
                item_id=self._catalogue.item_ids[reaction.item_index],
                type="dismiss",
            )
        else:
            event = self._build_rating_event(user, reaction.item_index, reaction.grade)
        event["recommendation_id"] = self._recommendation_ids[reaction.epoch_index][user]
        return event

    def _build_rating_event(self, user_index: int, item_index: int, grade: float) -> FeedbackEvent:
        """The value is on the service's scale, so that both sides agree on what a hit is."""
        return FeedbackEvent(
            user_id=self._catalogue.user_ids[user_index],
            item_id=self._catalogue.item_ids[item_index],
            type="rating",
            value=grade - HIT_GRADE + self._hit_threshold,
        )
