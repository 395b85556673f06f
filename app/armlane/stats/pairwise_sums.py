"""The sufficient statistics of the comparison of each pair of arms, which add up across epochs."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from armlane.common.array_types import FloatArray
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.numerics import safe_divide


@dataclass(frozen=True, kw_only=True)
class PairwiseSums:
    """Arrays of shape (arms, arms), indexed by an arm a and its opponent b.

    In an epoch with n_a and n_b users, each reward Y of arm a has the weight
    f = n_b/max(n_a, n_b). An epoch in which either arm had no users adds nothing.

    They are cached in SQL, so a change to the fields needs a migration that empties `count_blocks`.
    """

    weighted_user_counts: FloatArray
    """Σ f over the users of a. It is symmetric."""
    reward_sums: FloatArray
    """Σ f·Y."""
    reward_sum_squares: FloatArray
    """Σ (f·Y)²."""

    @classmethod
    def from_statistics(cls, statistics: ArmStatistics) -> Self:
        user_counts = statistics.user_counts
        own_counts, opponent_counts = np.broadcast_arrays(
            user_counts[:, :, None], user_counts[:, None]
        )
        weights = safe_divide(opponent_counts, np.maximum(own_counts, opponent_counts), default=0)
        return cls(
            weighted_user_counts=np.einsum("eab,ea->ab", weights, user_counts),
            reward_sums=np.einsum("eab,ea->ab", weights, statistics.reward_sums),
            reward_sum_squares=np.einsum("eab,ea->ab", weights**2, statistics.reward_sum_squares),
        )

    @classmethod
    def from_array(cls, array: FloatArray) -> Self:
        """The inverse of `to_array`."""
        return cls(**{each.name: array[..., index] for index, each in enumerate(fields(cls))})

    def to_array(self) -> FloatArray:
        """Return the fields along the last axis, shape (arms, arms, fields)."""
        return np.stack([getattr(self, each.name) for each in fields(self)], axis=-1)

    def __add__(self, other: PairwiseSums) -> PairwiseSums:
        return PairwiseSums.from_array(self.to_array() + other.to_array())
