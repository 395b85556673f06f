"""A placement's counts over calendar time, which are stored by epoch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from armlane.common.array_types import FloatArray
from armlane.lifecycle.placement_config import Experiment
from armlane.storage.sql.activity_repository import EpochTraffic

INTERVAL_COUNT = 56


@dataclass(frozen=True, kw_only=True)
class TrafficHistory:
    """Sums over equal intervals. An epoch's counts are spread evenly over its duration."""

    edges: FloatArray
    """The Unix times that bound the intervals. The other arrays are one shorter."""
    impression_counts: FloatArray
    hit_counts: FloatArray
    fallback_counts: FloatArray
    revenues: FloatArray

    @classmethod
    def from_epochs(
        cls,
        epochs: Sequence[EpochTraffic],
        experiments: Sequence[Experiment],
        *,
        start: float,
        end: float,
    ) -> Self:
        """`epochs` are oldest first, and the last is running. `experiments` are newest first."""
        rows = [
            (row.impression_count, row.hit_count, row.fallback_count, _unscale(row, experiments))
            for row in epochs
        ]
        cumulative_sums = np.cumsum([(0, 0, 0, 0), *rows], axis=0)
        # The clocks of the workers and of this process can disagree.
        epoch_edges = np.maximum.accumulate([*(row.started_at for row in epochs), end])
        edges = np.linspace(max(start, epoch_edges[0]), epoch_edges[-1], INTERVAL_COUNT + 1)
        impression_counts, hit_counts, fallback_counts, revenues = (
            np.diff(np.interp(edges, epoch_edges, column)) for column in cumulative_sums.T
        )
        return cls(
            edges=edges,
            impression_counts=impression_counts,
            hit_counts=hit_counts,
            fallback_counts=fallback_counts,
            revenues=revenues,
        )


def _unscale(row: EpochTraffic, experiments: Sequence[Experiment]) -> float:
    """An experiment whose goal is revenue stores it as a fraction of its cap."""
    for experiment in experiments:
        if experiment.first_epoch <= row.epoch:
            return experiment.metrics["revenue"].unscale_reward(row.revenue_reward)
    return row.revenue_reward
