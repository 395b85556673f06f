"""LinUCB with disjoint linear models (Li, Chu, Langford and Schapire, WWW 2010)."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, override

import numpy as np
from pydantic import Field

from armlane.bandits.base import Bandit, apply_floor
from armlane.bandits.ucb import allocate_batch, predict_batch_size
from armlane.common.array_types import FloatArray
from armlane.data.context import split_features
from armlane.stats.arm_statistics import ArmStatistics


class _RidgeFit(NamedTuple):
    """Arrays of shape (segments, arms)."""

    predictions: FloatArray
    effective_trial_counts: FloatArray
    """The number of direct observations whose mean would be as precise as the prediction."""


class LinUcb(Bandit):
    """Fits a ridge regression of each arm's hits on the context, so segments share information."""

    is_contextual = True

    alpha: float = Field(1.0, gt=0)
    """The number of standard errors added to an arm's predicted hit rate."""
    regularisation: float = Field(100.0, gt=0)
    """The impression count at which the effect of a context value is shrunk by half."""
    floor: float = Field(0.02, ge=0, le=1)
    """The minimum share of an arm."""

    @override
    def allocate_shares(self, statistics: ArmStatistics) -> FloatArray:
        return self.allocate_segment_shares({"": statistics})[""]

    @override
    def allocate_segment_shares(
        self, statistics_by_segment: Mapping[str, ArmStatistics]
    ) -> dict[str, FloatArray]:
        segments = statistics_by_segment.values()
        trial_counts = np.array(
            [segment.sum_discounted(segment.trial_counts, self.discount) for segment in segments]
        )
        rewards = np.array(
            [segment.sum_discounted(segment.trial_rewards, self.discount) for segment in segments]
        )
        overall_rate = (rewards.sum() + 1) / (trial_counts.sum() + 2)
        # Each segment's base rate is subtracted first, or the penalty would shrink it as well.
        base_rates = (rewards.sum(axis=1) + overall_rate) / (trial_counts.sum(axis=1) + 1)
        excess_rewards = rewards - trial_counts * base_rates[:, None]
        fit = self._fit_ridge(_encode_segments(statistics_by_segment), trial_counts, excess_rewards)

        bonus_scale = self.alpha * np.sqrt(overall_rate * (1 - overall_rate))
        shares_by_segment = {}
        for index, (segment, statistics) in enumerate(statistics_by_segment.items()):
            shares = allocate_batch(
                mean_rewards=fit.predictions[index],
                trial_counts=fit.effective_trial_counts[index],
                batch_size=predict_batch_size(statistics),
                bonus_scale=bonus_scale,
            )
            shares_by_segment[segment] = apply_floor(shares, self.floor)
        return shares_by_segment

    def _fit_ridge(
        self, design_matrix: FloatArray, trial_counts: FloatArray, rewards: FloatArray
    ) -> _RidgeFit:
        """Fit one model for each arm. `trial_counts` and `rewards` have shape (segments, arms)."""
        penalties = np.full(design_matrix.shape[1], self.regularisation)
        penalties[0] = 1  # the intercept
        # Subscripts: s is the segment, a is the arm, and f and g are features.
        gram_matrices = np.einsum("sf,sa,sg->afg", design_matrix, trial_counts, design_matrix)
        covariances = np.linalg.inv(gram_matrices + np.diag(penalties))
        coefficients = np.einsum("afg,ga->fa", covariances, design_matrix.T @ rewards)
        variances = ((design_matrix @ covariances) * design_matrix).sum(axis=2).T
        return _RidgeFit(
            predictions=design_matrix @ coefficients, effective_trial_counts=1 / variances
        )


def _encode_segments(segments: Collection[str]) -> FloatArray:
    """Return an intercept and one indicator for each context value, shape (segments, features)."""
    segment_features = [split_features(segment) for segment in segments]
    vocabulary = sorted(set[str]().union(*segment_features))
    design_matrix = np.ones((len(segments), 1 + len(vocabulary)))
    for row, features in zip(design_matrix, segment_features, strict=True):
        row[1:] = [feature in features for feature in vocabulary]
    return design_matrix
