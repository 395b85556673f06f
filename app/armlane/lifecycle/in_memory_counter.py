"""Keeps the counts of one placement in memory, by the same rules as the SQL repository.

It credits attributed events only, and takes no administrator's changes into account.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from armlane.data.impressions import Impression
from armlane.lifecycle.counting import (
    Assignment,
    Exposure,
    MetricKey,
    RandomisationUnit,
    compute_reward_update,
    count_new_users,
    create_empty_counts,
    get_randomisation_units,
    group_by_assignment,
    resolve_counted_segment,
)
from armlane.lifecycle.plan import Plan
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import MetricStatistics, RewardEvent


class AttributedEvent(NamedTuple):
    impression: Impression
    event: RewardEvent

    @property
    def arm(self) -> str:
        return self.impression.arm

    @property
    def context(self) -> str:
        return self.impression.context


class _CountsKey(NamedTuple):
    epoch: int
    segment: str
    arm: str


class InMemoryCounter:
    def __init__(self) -> None:
        self._counts: dict[_CountsKey, ArmCounts] = {}
        self._open_segments: dict[int, set[str]] = {}
        self._exposures = defaultdict[tuple[int, str], dict[str, Exposure]](dict)
        self._hit_impression_ids: set[str] = set()

    def get_counts(self, first_epoch: int = 0) -> list[ArmCounts]:
        return [row for row in self._counts.values() if row.epoch >= first_epoch]

    def record_impressions(self, plan: Plan, impressions: Iterable[Impression]) -> None:
        """Count impressions that were served under `plan`. Each must be passed only once."""
        for assignment, group in group_by_assignment(plan, impressions).items():
            key = self._open_counts(plan, assignment)
            row = self._counts[key]
            fallback_count = sum(impression.is_fallback for impression in group)
            self._counts[key] = replace(
                row,
                impression_count=row.impression_count + len(group),
                fallback_count=row.fallback_count + fallback_count,
            )
            user_ids = {impression.user_id for impression in group}
            for unit in get_randomisation_units(plan, assignment):
                self._expose_users(plan, unit, user_ids)

    def credit_events(self, plan: Plan, events: Iterable[AttributedEvent]) -> None:
        """Credit events whose impressions were served under `plan` and have been recorded."""
        for assignment, group in group_by_assignment(plan, events).items():
            self._count_hits(plan, assignment, group)
            events_by_user = defaultdict(list)
            for attributed in group:
                events_by_user[attributed.impression.user_id].append(attributed.event)
            for unit in get_randomisation_units(plan, assignment):
                self._reward_users(plan, unit, events_by_user)

    def _count_hits(
        self, plan: Plan, assignment: Assignment, events: list[AttributedEvent]
    ) -> None:
        hit_ids = {attributed.impression.id for attributed in events if attributed.event.is_hit}
        new_hit_ids = hit_ids - self._hit_impression_ids
        self._hit_impression_ids |= new_hit_ids
        key = self._open_counts(plan, assignment)
        row = self._counts[key]
        self._counts[key] = replace(row, hit_count=row.hit_count + len(new_hit_ids))

    def _expose_users(self, plan: Plan, unit: RandomisationUnit, user_ids: set[str]) -> None:
        exposures = self._get_exposures(unit)
        new_user_ids = user_ids.difference(exposures)
        exposure = Exposure(epoch=plan.epoch, arm=unit.arm, metric_totals={})
        exposures.update(dict.fromkeys(new_user_ids, exposure))
        self._increment_metrics(plan, count_new_users(plan, unit, len(new_user_ids)))

    def _reward_users(
        self, plan: Plan, unit: RandomisationUnit, events: Mapping[str, list[RewardEvent]]
    ) -> None:
        exposures = self._get_exposures(unit)
        update = compute_reward_update(
            plan,
            unit,
            exposures,
            events,
            is_attributed=True,
            first_followed_epoch=plan.epoch - unit.follow_up_epochs + 1,
        )
        exposures.update(update.exposures)
        self._increment_metrics(plan, update.increments)

    def _get_exposures(self, unit: RandomisationUnit) -> dict[str, Exposure]:
        return self._exposures[unit.assignment_period, unit.segment]

    def _increment_metrics(
        self, plan: Plan, increments: Mapping[MetricKey, MetricStatistics]
    ) -> None:
        for (epoch, segment, arm, metric), increment in increments.items():
            key = self._open_counts(plan, Assignment(segment, arm))._replace(epoch=epoch)
            row = self._counts[key]
            metrics = {**row.metrics, metric: row.get_metric(metric) + increment}
            self._counts[key] = replace(row, metrics=metrics)

    def _open_counts(self, plan: Plan, assignment: Assignment) -> _CountsKey:
        """Return the key of the row that takes `assignment`, creating its segment's rows."""
        if plan.epoch not in self._open_segments:
            self._open_segment(plan, "")
        open_segments = self._open_segments[plan.epoch]
        segment = resolve_counted_segment(plan, assignment, open_segments)
        if segment not in open_segments:
            self._open_segment(plan, segment)
        return _CountsKey(epoch=plan.epoch, segment=segment, arm=assignment.arm)

    def _open_segment(self, plan: Plan, segment: str) -> None:
        self._open_segments.setdefault(plan.epoch, set()).add(segment)
        for row in create_empty_counts(plan, segment):
            self._counts[_CountsKey(epoch=row.epoch, segment=segment, arm=row.arm)] = row
