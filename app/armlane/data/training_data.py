"""The input of `Arm.fit`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from armlane.common.array_types import BoolArray, FloatArray, IntArray
from armlane.data.catalogue import ItemDetails
from armlane.data.event_columns import EventColumns
from armlane.data.interactions import InteractionMatrix
from armlane.data.item_features import ItemFeatures
from armlane.data.sequences import EventSequences
from armlane.data.trends import TrendCounts, TrendTracker


@dataclass(frozen=True)
class TrainingData:
    """Everything that an arm may learn from. Users and items are array indices."""

    interactions: InteractionMatrix
    sequences: EventSequences
    item_details: Mapping[int, ItemDetails] = field(default_factory=dict)
    """Only for the items that have been described."""
    hidden_mask: BoolArray = field(default_factory=lambda: np.empty(0, bool))
    """The items that cannot be served. Items past its end can."""

    @classmethod
    def from_events(cls, events: EventColumns, user_count: int, item_count: int) -> Self:
        return cls(
            interactions=InteractionMatrix.from_events(events, user_count, item_count),
            sequences=EventSequences.empty().add_events(events, user_count),
        )

    @property
    def user_count(self) -> int:
        return self.interactions.user_count

    @property
    def item_count(self) -> int:
        return self.interactions.item_count

    @property
    def is_visible(self) -> BoolArray:
        """By item. A model with room for only some items spends it on the visible ones."""
        return ~np.pad(self.hidden_mask, (0, self.item_count - len(self.hidden_mask)))

    @cached_property
    def item_features(self) -> ItemFeatures:
        """The features that a query would get directly after the last event."""
        return ItemFeatures(TrendTracker(TrendCounts.from_interactions(self.interactions)))

    def hits_by_item(self) -> FloatArray:
        """Return how many users have hit each item. The name is part of the plugin API."""
        return self.interactions.count_hits_by_item()

    def select_users(self, user_indices: IntArray) -> Self:
        """Return the data of these users, renumbered in this order."""
        return replace(
            self,
            interactions=self.interactions.select_users(user_indices),
            sequences=self.sequences.select_users(user_indices),
        )

    def hold_out(self, mask: BoolArray) -> Self:
        """Remove the entries of `interactions` in `mask`, and every event on those pairs."""
        item_count = np.int64(self.item_count)
        pair_keys = self.interactions.user_indices * item_count + self.interactions.item_indices
        event_keys = self.sequences.user_indices * item_count + self.sequences.item_indices
        is_event_held_out = mask[pair_keys.searchsorted(event_keys)]
        return replace(
            self,
            interactions=self.interactions.filter_entries(~mask),
            sequences=self.sequences.filter_events(~is_event_held_out),
        )
