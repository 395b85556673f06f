"""The features of items that change between epochs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from armlane.common.array_types import BoolArray, FloatArray
from armlane.data.trends import TrendTracker

SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class ItemFeatures:
    """By item index. An item past the end of an array has the default."""

    trends: TrendTracker
    hidden_mask: BoolArray = field(default_factory=lambda: np.empty(0, bool))
    """The items that cannot be served: hidden, deleted, expired or not yet published."""
    published_at: FloatArray = field(default_factory=lambda: np.empty(0))
    """Unix time, or -inf if it is unknown."""

    @cached_property
    def relative_publication_days(self) -> FloatArray:
        """As float32: 0 for the newest visible item, negative for older ones, -inf if unknown."""
        newest_time = self.published_at.max(where=~self.hidden_mask, initial=0)
        return ((self.published_at - newest_time) / SECONDS_PER_DAY).astype(np.float32)
