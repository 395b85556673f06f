"""The items with the highest mean grade."""

import numpy as np
from numpy.random import Generator
from pydantic import Field

from armlane.arms.base import Arm, Model
from armlane.arms.popularity import StaticScoreModel
from armlane.data.interactions import Signal
from armlane.data.training_data import TrainingData

GRADE_QUANTILES = (0.001, 0.999)


class AverageRating(Arm):
    """The items with the highest mean rating, or, without any ratings, the highest hit rate."""

    model_type = StaticScoreModel
    predicts_grades = True

    damping: float = Field(25.0, ge=0)
    """Pseudo-ratings at the global mean, so that one top rating does not put an item first."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> StaticScoreModel:
        entries = data.interactions.entries
        rating_indices = np.flatnonzero(entries.signals == Signal.RATED)
        if len(rating_indices):
            entries = entries.take(rating_indices)
        if len(entries.grades) == 0:
            return StaticScoreModel(np.zeros(data.item_count, np.float32))

        # A rating far outside the scale must not decide a list. On a real scale, nothing changes.
        grades = entries.grades.clip(
            *np.quantile(entries.grades, GRADE_QUANTILES, method="nearest")
        )
        counts = np.bincount(entries.item_indices, minlength=data.item_count)
        sums = np.bincount(entries.item_indices, grades, minlength=data.item_count)
        # An item without grades gets the global mean, even if `damping` is 0.
        pseudo_counts = np.where(counts > 0, self.damping, 1)
        means = (sums + pseudo_counts * grades.mean()) / (counts + pseudo_counts)
        return StaticScoreModel(means.astype(np.float32))
