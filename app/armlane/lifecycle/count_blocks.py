"""Sums of the counts of consecutive epochs, which stand in for old epochs' rows.

Plain sums would favour an arm that had most of the traffic while the base rate was high. A block
therefore also sums each arm's expected reward: its part of the reward of each epoch and segment,
had all arms been equal. Observed against expected reward is the log-rank comparison.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from operator import add
from typing import NamedTuple, Self

from armlane.lifecycle.count_summary import CountSummary, Evidence
from armlane.lifecycle.counting import group_compared_rows
from armlane.lifecycle.segments import MAX_SEGMENTS
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import MetricStatistics

MAX_BLOCK_SEGMENTS = 2 * MAX_SEGMENTS
"""The other segments, which have the least traffic, are summed as unsegmented traffic."""
MIN_BASE_RATE = 1e-12
"""A lower rate is the rounding error of purchases that were all refunded."""


class MetricSums(NamedTuple):
    user_count: int = 0
    reward: float = 0.0
    squared_reward: float = 0.0
    expected_reward: float = 0.0


class TrafficSums(NamedTuple):
    impression_count: int = 0
    hit_count: int = 0
    fallback_count: int = 0
    expected_user_count: float = 0.0
    """The sum of the arm's share times the users of all arms."""


@dataclass(frozen=True, kw_only=True)
class BlockRow:
    segment: str
    arm: str
    traffic: TrafficSums
    metrics: dict[str, MetricSums]

    def __add__(self, other: BlockRow) -> BlockRow:
        metrics = dict(self.metrics)
        for name, sums in other.metrics.items():
            metrics[name] = MetricSums._make(
                map(add, metrics.get(name, MetricSums()), sums, strict=True)
            )
        traffic = TrafficSums._make(map(add, self.traffic, other.traffic, strict=True))
        return BlockRow(segment=self.segment, arm=self.arm, traffic=traffic, metrics=metrics)


@dataclass(frozen=True, kw_only=True)
class CountBlock:
    """It is stored as it is, so a change to its fields needs a migration that empties the cache."""

    rows: list[BlockRow]
    """One for each segment and arm."""
    evidence: Evidence

    @classmethod
    def from_counts(cls, counts: Sequence[ArmCounts]) -> Self:
        strata = group_compared_rows(counts, lambda row: (row.epoch, row.segment))
        rows = [row for stratum in strata for row in _sum_stratum(stratum)]
        return cls(rows=_merge_rows(rows), evidence=Evidence.from_counts(counts))

    def __add__(self, other: CountBlock) -> CountBlock:
        rows = _merge_rows([*self.rows, *other.rows])
        return CountBlock(rows=rows, evidence=self.evidence + other.evidence)

    def to_routing_counts(self, epochs: range) -> list[ArmCounts]:
        """Return one row for each segment and arm. `epochs` are those that the block sums.

        The users of each segment are divided among its arms in proportion to their expected
        rewards, so that the arms' rewards per user can be compared.
        """
        return [
            counts
            for stratum in group_compared_rows(self.rows, lambda row: row.segment)
            for counts in _convert_stratum(stratum, epochs, _compute_base_rates(stratum))
        ]

    def to_summary(self, epochs: range) -> CountSummary:
        """Return the evidence, and one row of plain sums for each arm."""
        arm_rows = _merge_rows([replace(row, segment="") for row in self.rows])
        counts = [
            counts
            for stratum in group_compared_rows(arm_rows, lambda row: row.segment)
            for counts in _convert_stratum(stratum, epochs, base_rates={})
        ]
        return CountSummary(counts=counts, evidence=self.evidence)


def _sum_stratum(stratum: Sequence[ArmCounts]) -> Iterator[BlockRow]:
    user_count = sum(row.user_count for row in stratum)
    totals = defaultdict[str, MetricStatistics](MetricStatistics)
    for row in stratum:
        for name, statistics in row.metrics.items():
            totals[name] += statistics
    for row in stratum:
        traffic = TrafficSums(
            impression_count=row.impression_count,
            hit_count=row.hit_count,
            fallback_count=row.fallback_count,
            expected_user_count=row.share * user_count,
        )
        metrics = {
            name: MetricSums(
                user_count=statistics.count,
                reward=statistics.sum,
                squared_reward=statistics.sum_squares,
                expected_reward=totals[name].sum * statistics.count / max(1, totals[name].count),
            )
            for name, statistics in row.metrics.items()
        }
        yield BlockRow(segment=row.segment, arm=row.arm, traffic=traffic, metrics=metrics)


def _merge_rows(rows: Sequence[BlockRow]) -> list[BlockRow]:
    """Return one row for each arm and each of the busiest segments."""
    impression_counts = Counter[str]()
    for row in rows:
        impression_counts[row.segment] += row.traffic.impression_count
    kept_segments = dict(impression_counts.most_common(MAX_BLOCK_SEGMENTS))

    merged: dict[tuple[str, str], BlockRow] = {}
    for row in rows:
        kept_row = row if row.segment in kept_segments else replace(row, segment="")
        key = (kept_row.segment, kept_row.arm)
        merged[key] = merged[key] + kept_row if key in merged else kept_row
    return list(merged.values())


def _convert_stratum(
    stratum: Sequence[BlockRow], epochs: range, base_rates: Mapping[str, float]
) -> Iterator[ArmCounts]:
    user_count = sum(row.traffic.expected_user_count for row in stratum)
    for row in stratum:
        yield ArmCounts(
            epoch=epochs.start,
            epoch_count=len(epochs),
            segment=row.segment,
            arm=row.arm,
            share=row.traffic.expected_user_count / user_count if user_count else 0.0,
            impression_count=row.traffic.impression_count,
            hit_count=row.traffic.hit_count,
            fallback_count=row.traffic.fallback_count,
            metrics={
                name: _convert_metric(sums, base_rates.get(name))
                for name, sums in row.metrics.items()
            },
        )


def _compute_base_rates(stratum: Sequence[BlockRow]) -> dict[str, float]:
    """Return, by metric name, the reward per user of all arms together."""
    rewards = defaultdict[str, float](float)
    user_counts = Counter[str]()
    for row in stratum:
        for name, sums in row.metrics.items():
            rewards[name] += sums.reward
            user_counts[name] += sums.user_count
    return {name: reward / max(1, user_counts[name]) for name, reward in rewards.items()}


def _convert_metric(sums: MetricSums, base_rate: float | None) -> MetricStatistics:
    """With a `base_rate`, count the users who would earn the expected reward at that rate."""
    user_count = sums.user_count
    if base_rate and base_rate > MIN_BASE_RATE:
        # A mean reward of at most 1 must stay at most 1.
        min_user_count = min(user_count, ceil(sums.reward))
        user_count = max(min_user_count, round(sums.expected_reward / base_rate))
    return MetricStatistics(count=user_count, sum=sums.reward, sum_squares=sums.squared_reward)
