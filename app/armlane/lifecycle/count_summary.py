"""What a report needs to know about a range of epochs, in a size that does not grow with it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from operator import add
from typing import Self

import numpy as np

from armlane.lifecycle.counting import group_compared_rows
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import METRICS, RewardMetric
from armlane.stats.pairwise_sums import PairwiseSums
from armlane.stats.sequential_test import SequentialTest

_ZERO_SUMS = [0.0] * len(fields(PairwiseSums))


@dataclass(frozen=True)
class Evidence:
    """The `PairwiseSums` of every metric by arm name, so that arms can join and leave."""

    sums: dict[str, list[float]] = field(default_factory=dict)
    """By `_make_key`, one value for each field of `PairwiseSums`."""

    @classmethod
    def from_counts(cls, counts: Sequence[ArmCounts]) -> Self:
        sums: dict[str, list[float]] = {}
        for rows in group_compared_rows(counts, get_key=lambda _: None):
            arms = list(dict.fromkeys(row.arm for row in rows))
            metric_names = {name for row in rows for name in row.metrics}
            for metric in METRICS:
                if metric.name in metric_names:
                    sums |= _label_sums(rows, arms, metric)
        return cls(sums)

    def __add__(self, other: Evidence) -> Evidence:
        added_sums = {
            key: list(map(add, self.sums.get(key, _ZERO_SUMS), values, strict=True))
            for key, values in other.sums.items()
        }
        return Evidence(self.sums | added_sums)

    def select_sums(self, arms: Sequence[str], metric: RewardMetric) -> PairwiseSums:
        values = [
            self.sums.get(_make_key(metric, *pair), _ZERO_SUMS) for pair in product(arms, arms)
        ]
        return PairwiseSums.from_array(np.reshape(values, (len(arms), len(arms), len(_ZERO_SUMS))))


@dataclass(frozen=True, kw_only=True)
class CountSummary:
    counts: list[ArmCounts] = field(default_factory=list)
    """Some rows sum several epochs, so they give totals, but cannot compare the arms."""
    evidence: Evidence = field(default_factory=Evidence)
    """It compares the arms within each epoch."""

    @classmethod
    def from_counts(cls, counts: Sequence[ArmCounts]) -> Self:
        """`counts` are rows of single epochs."""
        return cls(counts=list(counts), evidence=Evidence.from_counts(counts))

    def __add__(self, other: CountSummary) -> CountSummary:
        return CountSummary(
            counts=self.counts + other.counts, evidence=self.evidence + other.evidence
        )

    def create_test(
        self,
        arms: Sequence[str],
        metric: RewardMetric,
        *,
        contenders: Collection[str],
        significance: float,
        margin: float,
    ) -> SequentialTest:
        """Return a test that identifies each arm by its index in `arms`."""
        return SequentialTest(
            statistics=ArmStatistics.from_counts(self.counts, arms, metric),
            past_sums=self.evidence.select_sums(arms, metric),
            contenders=[index for index, arm in enumerate(arms) if arm in contenders],
            significance=significance,
            margin=margin,
        )


def _label_sums(
    counts: Sequence[ArmCounts], arms: Sequence[str], metric: RewardMetric
) -> dict[str, list[float]]:
    sums = PairwiseSums.from_statistics(ArmStatistics.from_counts(counts, arms, metric))
    pair_values = sums.to_array().reshape(len(arms) ** 2, -1).tolist()
    return {
        _make_key(metric, *pair): values
        for pair, values in zip(product(arms, arms), pair_values, strict=True)
    }


def _make_key(metric: RewardMetric, arm: str, opponent: str) -> str:
    return f"{metric.name} {arm} {opponent}"
