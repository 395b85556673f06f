"""Applies the rules of `lifecycle.counting` to the tables, for one plan in one transaction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from armlane.data.impressions import INTERLEAVED_ARM, Impression
from armlane.lifecycle.counting import (
    Assignment,
    Exposure,
    MetricKey,
    RandomisationUnit,
    compute_reward_update,
    count_new_users,
    get_randomisation_units,
    get_team_signs,
    group_by_assignment,
    resolve_counted_segment,
)
from armlane.lifecycle.plan import Plan
from armlane.stats.metrics import MetricStatistics, RewardEvent
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import (
    accumulate_rows,
    batch_parameters,
    insert_rows,
    upsert_rows,
)
from armlane.storage.sql.count_rows import delete_count_blocks, insert_empty_counts
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.impression_rows import encode_impression, select_impressions

_arm_counts = schema.arm_counts.c
_exposures = schema.exposures.c
_user_metrics = schema.user_metrics.c

_SELECT_EXPOSURES = sa.select(
    _exposures.user_id, _exposures.epoch, _exposures.arm, _user_metrics.metric, _user_metrics.total
).outerjoin(
    schema.user_metrics,
    sa.and_(*(column == _user_metrics[column.name] for column in schema.exposures.primary_key)),
)


class AttributedEvent(NamedTuple):
    """A feedback event. The fields after `item_id` are those of its impression."""

    event: RewardEvent
    item_id: str
    impression_id: str
    user_id: str
    epoch: int
    placement: str
    context: str
    arm: str
    is_impression_hit: bool


class MetricWriter:
    """The transaction must hold the lock of `Counter.CREDITED_SEQUENCE`."""

    def __init__(self, connection: sa.Connection, epochs: EpochRepository, plan: Plan) -> None:
        self._connection = connection
        self._epochs = epochs
        self._plan = plan
        self._is_in_plan = sa.and_(
            _arm_counts.placement == plan.placement, _arm_counts.epoch == plan.epoch
        )
        self._open_segments = self._select_open_segments()
        self._changed_epochs: set[int] = set()

    def record_impressions(self, impressions: Iterable[Impression]) -> None:
        """Store and count impressions. Those that are stored already are not counted again."""
        for assignment, group in group_by_assignment(self._plan, impressions).items():
            # The two kinds are inserted separately, because an INSERT reports only a row count.
            complete_count = self._insert_impressions(group, is_fallback=False)
            fallback_count = self._insert_impressions(group, is_fallback=True)
            self._increment_counts(
                assignment,
                impression_count=complete_count + fallback_count,
                fallback_count=fallback_count,
            )
            exposure_times = _find_first_impression_times(group)
            for unit in get_randomisation_units(self._plan, assignment):
                self._expose_users(unit, exposure_times)

    def credit_events(self, events: Iterable[AttributedEvent]) -> None:
        """Add the events to their impressions' hits and their users' rewards. Pass each once."""
        for assignment, group in group_by_assignment(self._plan, events).items():
            self._count_hits(assignment, group)
            is_interleaved = assignment.arm == INTERLEAVED_ARM
            events_by_user = defaultdict(list)
            for attributed in self._assign_teams(group) if is_interleaved else group:
                events_by_user[attributed.user_id].append(attributed.event)
            for unit in get_randomisation_units(self._plan, assignment):
                self._reward_users(unit, events_by_user, is_attributed=True)

    def credit_orders(
        self, assignment: Assignment, events_by_user: Mapping[str, list[RewardEvent]]
    ) -> None:
        """Add purchases and refunds to users whom the plan's experiment gave `assignment`."""
        experiment_unit = get_randomisation_units(self._plan, assignment)[0]
        self._reward_users(experiment_unit, events_by_user, is_attributed=False)

    def increment_metrics(self, increments: Mapping[MetricKey, MetricStatistics]) -> None:
        rows = [
            (
                self._plan.placement,
                key.epoch,
                self._open_segment(Assignment(segment=key.segment, arm=key.arm)),
                key.arm,
                key.metric,
                increment.count,
                increment.sum,
                increment.sum_squares,
            )
            for key, increment in increments.items()
        ]
        accumulate_rows(self._connection, schema.arm_metrics, rows)
        self._invalidate_blocks({key.epoch for key in increments})

    def _assign_teams(self, events: Sequence[AttributedEvent]) -> list[AttributedEvent]:
        """Set the `team_sign` of events on interleaved lists."""
        signs = get_team_signs(self._plan)
        impression_ids = {attributed.impression_id for attributed in events}
        item_signs = {
            (impression.id, item_id): signs.get(source, 0)
            for impression in select_impressions(self._connection, impression_ids)
            for item_id, source in zip(impression.item_ids, impression.get_sources(), strict=False)
        }
        signed_events = []
        for attributed in events:
            sign = item_signs.get((attributed.impression_id, attributed.item_id), 0)
            signed_event = attributed.event._replace(team_sign=sign)
            signed_events.append(attributed._replace(event=signed_event))
        return signed_events

    def _insert_impressions(self, impressions: Sequence[Impression], *, is_fallback: bool) -> int:
        rows = [
            encode_impression(impression)
            for impression in impressions
            if impression.is_fallback == is_fallback
        ]
        return insert_rows(self._connection, schema.impressions, rows)

    def _count_hits(self, assignment: Assignment, events: Sequence[AttributedEvent]) -> None:
        new_hit_ids = {
            attributed.impression_id
            for attributed in events
            if attributed.event.is_hit and not attributed.is_impression_hit
        }
        mark_as_hit = schema.impressions.update().values(is_hit=True)
        for batch in batch_parameters(new_hit_ids):
            self._connection.execute(mark_as_hit.where(schema.impressions.c.id.in_(batch)))
        self._increment_counts(assignment, hit_count=len(new_hit_ids))

    def _expose_users(self, unit: RandomisationUnit, exposure_times: Mapping[str, float]) -> None:
        period = unit.assignment_period
        placement = self._plan.placement
        epoch = self._plan.epoch
        rows = [
            (period, user_id, placement, unit.segment, epoch, unit.arm, exposed_at)
            for user_id, exposed_at in sorted(exposure_times.items())
        ]
        if new_user_count := insert_rows(self._connection, schema.exposures, rows):
            self.increment_metrics(count_new_users(self._plan, unit, new_user_count))

    def _reward_users(
        self,
        unit: RandomisationUnit,
        events_by_user: Mapping[str, list[RewardEvent]],
        *,
        is_attributed: bool,
    ) -> None:
        exposures = self._select_exposures(unit, events_by_user)
        update = compute_reward_update(
            self._plan,
            unit,
            exposures,
            events_by_user,
            is_attributed=is_attributed,
            first_followed_epoch=self._get_first_followed_epoch(unit),
        )
        rows = [
            (unit.assignment_period, user_id, self._plan.placement, unit.segment, metric, total)
            for user_id, exposure in update.exposures.items()
            for metric, total in exposure.metric_totals.items()
            if total != exposures[user_id].metric_totals.get(metric, 0.0)
        ]
        upsert_rows(self._connection, schema.user_metrics, rows)
        self.increment_metrics(update.increments)

    def _get_first_followed_epoch(self, unit: RandomisationUnit) -> int:
        if unit.assignment_period == self._plan.epoch:
            return unit.assignment_period
        return self._epochs.get_first_followed_epoch(self._plan.epoch, unit.follow_up_epochs)

    def _select_exposures(
        self, unit: RandomisationUnit, user_ids: Iterable[str]
    ) -> dict[str, Exposure]:
        query = _SELECT_EXPOSURES.where(
            _exposures.assignment_period == unit.assignment_period,
            _exposures.placement == self._plan.placement,
            _exposures.segment == unit.segment,
        )
        exposures = {}
        totals_by_user = defaultdict[str, dict[str, float]](dict)
        for batch in batch_parameters(user_ids):
            rows = self._connection.execute(query.where(_exposures.user_id.in_(batch))).all()
            for user_id, epoch, arm, metric, total in rows:
                totals = totals_by_user[user_id]
                if metric is not None:
                    totals[metric] = total
                exposures[user_id] = Exposure(epoch=epoch, arm=arm, metric_totals=totals)
        return exposures

    def _increment_counts(
        self,
        assignment: Assignment,
        *,
        impression_count: int = 0,
        hit_count: int = 0,
        fallback_count: int = 0,
    ) -> None:
        segment = self._open_segment(assignment)
        self._connection.execute(
            schema.arm_counts.update()
            .where(self._is_in_plan)
            .where(_arm_counts.segment == segment, _arm_counts.arm == assignment.arm)
            .values(
                impression_count=_arm_counts.impression_count + impression_count,
                hit_count=_arm_counts.hit_count + hit_count,
                fallback_count=_arm_counts.fallback_count + fallback_count,
            )
        )
        totals = (self._plan.placement, assignment.arm, impression_count, hit_count, fallback_count)
        accumulate_rows(self._connection, schema.arm_totals, [totals])
        self._invalidate_blocks({self._plan.epoch})

    def _invalidate_blocks(self, epochs: set[int]) -> None:
        for epoch in epochs - self._changed_epochs:
            delete_count_blocks(self._connection, self._plan.placement, epoch)
        self._changed_epochs |= epochs

    def _open_segment(self, assignment: Assignment) -> str:
        """Return the segment in which `assignment` is counted, creating its rows if necessary."""
        segment = resolve_counted_segment(self._plan, assignment, self._open_segments)
        if segment not in self._open_segments:
            insert_empty_counts(self._connection, self._plan, segment)
            self._open_segments.add(segment)
        return segment

    def _select_open_segments(self) -> set[str]:
        if not self._plan.allocation.segment_by:
            return {""}
        query = sa.select(_arm_counts.segment).where(self._is_in_plan).distinct()
        return set(self._connection.scalars(query))


def _find_first_impression_times(impressions: Iterable[Impression]) -> dict[str, float]:
    """Return, by user id, the earliest `served_at`."""
    latest_first = sorted(impressions, key=attrgetter("served_at"), reverse=True)
    return {impression.user_id: impression.served_at for impression in latest_first}
