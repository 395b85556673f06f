"""Statistics that tell who chooses an item, and when."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from armlane.arms.recent_history import LONG_HORIZON, RecentHistory
from armlane.common.array_types import FloatArray, IntArray
from armlane.data.training_data import TrainingData

SESSION_GAP_SECONDS = 1800
PRIOR_EVENT_COUNT = 3

LOG_POPULARITY = 0
LOG_HISTORY_LENGTH = 1
"""The mean logarithm of how many events the item's users already had: low for a beginner's item."""
SESSION_START_RATE = 2
PROFILE_SIZE = 3


@dataclass(frozen=True)
class ItemProfiles:
    values: FloatArray
    """Shape (items + 1, PROFILE_SIZE). The last row is for items that are newer than the fit."""

    @classmethod
    def from_training_data(cls, data: TrainingData) -> Self:
        sequences = data.sequences
        positions = (
            np.arange(len(sequences.item_indices)) - sequences.indptr[sequences.user_indices]
        )
        is_timed = sequences.timestamps > 0
        gaps = np.diff(sequences.timestamps, prepend=0)
        starts_session = is_timed & ((positions == 0) | (gaps > SESSION_GAP_SECONDS))
        event_counts = np.bincount(sequences.item_indices, minlength=data.item_count + 1)

        def average_by_item(values: FloatArray) -> FloatArray:
            sums = np.bincount(sequences.item_indices, values, len(event_counts))
            overall_mean = sums.sum() / max(1, len(values))
            return (sums + PRIOR_EVENT_COUNT * overall_mean) / (event_counts + PRIOR_EVENT_COUNT)

        # Without times, the position of an event is unknown, and its expected value is used.
        half_lengths = np.diff(sequences.indptr)[sequences.user_indices] / 2
        values = np.empty((len(event_counts), PROFILE_SIZE), np.float32)
        values[:, LOG_POPULARITY] = np.log((event_counts + 0.5) / (event_counts.mean() + 0.5))
        values[:, LOG_HISTORY_LENGTH] = average_by_item(
            np.log1p(np.where(is_timed, positions, half_lengths))
        )
        values[:, SESSION_START_RATE] = average_by_item(starts_session.astype(np.float64))
        return cls(values)

    def get_item_profiles(self, item_indices: IntArray) -> FloatArray:
        """Return shape (PROFILE_SIZE, *item_indices.shape)."""
        return self.values.take(item_indices, axis=0, mode="clip").transpose(2, 0, 1)

    def get_user_profiles(self, history: RecentHistory) -> FloatArray:
        """Return the mean profile of each query's items, of shape (PROFILE_SIZE, queries)."""
        return history.average_vectors(self.values)[:, LONG_HORIZON].T
