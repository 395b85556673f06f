"""What each arm served and earned, as rows that can be stored and added up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from armlane.stats.metrics import HIT_METRIC, MetricStatistics

_NO_USERS = MetricStatistics()


@dataclass(frozen=True, slots=True, kw_only=True)
class ArmCounts:
    """The counts of one arm, in one epoch and one segment."""

    epoch: int
    epoch_count: int = 1
    """Above 1 for a row that sums this many consecutive epochs, from `epoch` on."""
    arm: str
    share: float
    segment: str = ""
    """Empty for traffic that is not segmented."""
    impression_count: int = 0
    hit_count: int = 0
    """Impressions with at least one hit."""
    fallback_count: int = 0
    metrics: Mapping[str, MetricStatistics] = field(default_factory=dict)
    """By metric name, over the users whose assignment period's first impression is in `epoch`."""

    @classmethod
    def from_user_hits(
        cls,
        *,
        epoch: int,
        arm: str,
        share: float,
        user_count: int,
        hit_count: int,
        segment: str = "",
    ) -> Self:
        """Return the counts of `user_count` users who had one impression each."""
        hit_statistics = MetricStatistics(count=user_count, sum=hit_count, sum_squares=hit_count)
        return cls(
            epoch=epoch,
            arm=arm,
            share=share,
            segment=segment,
            impression_count=user_count,
            hit_count=hit_count,
            metrics={HIT_METRIC.name: hit_statistics},
        )

    @property
    def user_count(self) -> int:
        return self.get_metric(HIT_METRIC.name).count

    def get_metric(self, name: str) -> MetricStatistics:
        return self.metrics.get(name, _NO_USERS)


@dataclass(frozen=True)
class Totals:
    """The impressions of one arm over all epochs."""

    # The class and field names are public: they appear in the HTTP API and in metric names.
    served: int = 0
    hits: int = 0
    fallbacks: int = 0

    @classmethod
    def from_counts(cls, counts: Iterable[ArmCounts], arm: str) -> Self:
        arm_rows = [row for row in counts if row.arm == arm]
        return cls(
            served=sum(row.impression_count for row in arm_rows),
            hits=sum(row.hit_count for row in arm_rows),
            fallbacks=sum(row.fallback_count for row in arm_rows),
        )


type TotalsByPlacement = dict[str, dict[str, Totals]]
"""By placement, then by arm."""
