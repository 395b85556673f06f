"""Which items are still owed impressions before the arms can judge them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from armlane.common.array_types import BoolArray, FloatArray, IntArray

FAIR_IMPRESSION_COUNT = 100
"""At a click rate of 3%, an item gets a click from this many impressions with a chance of 95%."""


@dataclass(frozen=True)
class ExplorationState:
    """By item index. An item past the end is not explored."""

    remaining_impressions: IntArray
    latest_cohort_start: int
    """The first of the items that were added to the catalogue most recently."""

    @classmethod
    def empty(cls) -> Self:
        return cls(remaining_impressions=np.empty(0, np.int32), latest_cohort_start=0)

    def update(
        self, described_items: IntArray, shown_items: IntArray, hit_counts: FloatArray
    ) -> Self:
        """Start exploring the new ones among `described_items`, and count `shown_items`.

        An item is new if no earlier snapshot had it and nobody has hit it before it was shown.
        An item that only an event names is not explored, because any caller can invent one.
        """
        stored_count = len(self.remaining_impressions)
        item_count = len(hit_counts)
        impression_counts = np.bincount(shown_items, minlength=item_count)
        new_items = described_items[described_items >= stored_count]
        new_items = new_items[(hit_counts[new_items] == 0) | (impression_counts[new_items] > 0)]

        remaining = np.pad(self.remaining_impressions, (0, item_count - stored_count))
        remaining[new_items] = FAIR_IMPRESSION_COUNT
        return type(self)(
            remaining_impressions=(remaining - impression_counts).clip(min=0).astype(np.int32),
            latest_cohort_start=stored_count if len(new_items) else self.latest_cohort_start,
        )

    def get_cohort_masks(self, is_added_since: BoolArray) -> list[BoolArray]:
        """Return the latest cohort of items to explore and, if there are others, those too.

        `is_added_since` marks the described items that are newer than this state.
        """
        is_explored = is_added_since.copy()
        is_explored[: len(self.remaining_impressions)] = self.remaining_impressions > 0
        start = (
            len(self.remaining_impressions) if is_added_since.any() else self.latest_cohort_start
        )
        is_latest = np.arange(len(is_explored)) >= start
        masks = [is_explored & is_latest, is_explored & ~is_latest]
        return [mask for mask in masks if mask.any()]
