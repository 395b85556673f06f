"""A whole ratings file in memory: the ground truth of simulations and offline evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from armlane.common.array_types import FloatArray
from armlane.data.catalogue import ItemDetails
from armlane.data.event_batch import EventBatch
from armlane.data.event_columns import EventColumns
from armlane.data.events import EventType
from armlane.data.interactions import InteractionMatrix, Signal
from armlane.data.training_data import TrainingData

if TYPE_CHECKING:
    from armlane.importing.interactions import InteractionFile


@dataclass(frozen=True, kw_only=True)
class DatasetCatalogue:
    """The part of a dataset that a recommender may see in full. It holds no ratings."""

    user_ids: list[str]
    item_ids: list[str]
    item_details: Mapping[str, ItemDetails]

    def get_item_details(self, item_id: str) -> ItemDetails:
        blank_details = ItemDetails(title=None, categories=[], properties={})
        return self.item_details.get(item_id, blank_details)


@dataclass(frozen=True, kw_only=True)
class RatingsDataset:
    """Users and items are indexed in the order of their ids, whatever the order of the rows."""

    interactions: InteractionMatrix
    user_ids: list[str]
    item_ids: list[str]
    hit_threshold: float | None
    """None if the rows are clicks, which are all hits."""
    item_details: Mapping[str, ItemDetails] = field(default_factory=dict)

    @classmethod
    def from_file(cls, file: InteractionFile) -> Self:
        batch = file.read_events()
        return cls.from_events(batch, file.get_hit_threshold())

    @classmethod
    def from_events(cls, batch: EventBatch, hit_threshold: float | None) -> Self:
        """Keep each user's latest rating of an item, and the highest among simultaneous ones.

        An import follows the same rule.
        """
        # Among equal timestamps the matrix keeps the last event.
        events = batch.events.take(np.lexsort((batch.events.grades, batch.events.event_types)))
        interactions = InteractionMatrix.from_events(
            events, len(batch.user_ids), len(batch.item_ids)
        )
        return cls(
            interactions=interactions,
            user_ids=batch.user_ids,
            item_ids=batch.item_ids,
            hit_threshold=hit_threshold,
        )

    @property
    def catalogue(self) -> DatasetCatalogue:
        return DatasetCatalogue(
            user_ids=self.user_ids, item_ids=self.item_ids, item_details=self.item_details
        )

    @property
    def timestamps(self) -> FloatArray:
        """The Unix time of each entry of `interactions`, or 0 where the file has none."""
        return self.interactions.entries.timestamps

    @property
    def has_timestamps(self) -> bool:
        return bool(self.timestamps.all())

    def to_training_data(self) -> TrainingData:
        events = convert_to_events(self.interactions)
        return TrainingData.from_events(events, len(self.user_ids), len(self.item_ids))


def convert_to_events(interactions: InteractionMatrix) -> EventColumns:
    """Return one organic event for each entry of a matrix without impressions."""
    entries = interactions.entries
    # A grade of 0 under the signal of a click is a refunded purchase.
    event_types = np.select(
        [
            entries.signals == Signal.RATED,
            entries.signals == Signal.VIEWED,
            entries.signals == Signal.DISMISSED,
            interactions.is_hit,
        ],
        [EventType.RATING, EventType.VIEW, EventType.DISMISS, EventType.CLICK],
        default=EventType.REFUND,
    )
    return EventColumns(
        user_indices=interactions.user_indices,
        item_indices=entries.item_indices,
        event_types=event_types.astype(np.uint8),
        grades=entries.grades,
        is_attributed=np.zeros(len(event_types), bool),
        timestamps=entries.timestamps,
    )
