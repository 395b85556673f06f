"""Reads, merges and deletes one user's exposures and reward totals.

A transaction that changes them must hold the lock of `Counter.CREDITED_SEQUENCE`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from armlane.lifecycle.counting import (
    Exposure,
    add_metric_totals,
    compute_reward_changes,
    compute_rewards,
)
from armlane.lifecycle.plan import Plan
from armlane.stats.metrics import MetricStatistics
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import upsert_rows
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.metric_writer import MetricWriter

_exposures = schema.exposures.c
_user_metrics = schema.user_metrics.c


class ExposureKey(NamedTuple):
    """Identifies one of a user's exposures."""

    assignment_period: int
    placement: str
    segment: str


def list_exposures(connection: sa.Connection, user_id: str) -> dict[ExposureKey, Exposure]:
    totals = defaultdict[ExposureKey, dict[str, float]](dict)
    for row in connection.execute(sa.select(schema.user_metrics).where(_match_totals(user_id))):
        key = ExposureKey(row.assignment_period, row.placement, row.segment)
        totals[key][row.metric] = row.total
    exposures = {}
    for row in connection.execute(sa.select(schema.exposures).where(_exposures.user_id == user_id)):
        key = ExposureKey(row.assignment_period, row.placement, row.segment)
        exposures[key] = Exposure(epoch=row.epoch, arm=row.arm, metric_totals=totals[key])
    return exposures


def find_first_exposure_epoch(
    connection: sa.Connection, user_id: str, assignment_periods: Collection[int]
) -> int | None:
    query = sa.select(sa.func.min(_exposures.epoch)).where(
        _exposures.assignment_period.in_(assignment_periods), _exposures.user_id == user_id
    )
    epoch: int | None = connection.scalar(query)
    return epoch


def delete_exposures(connection: sa.Connection, user_id: str) -> None:
    """The statistics by arm are kept."""
    connection.execute(schema.user_metrics.delete().where(_match_totals(user_id)))
    connection.execute(schema.exposures.delete().where(_exposures.user_id == user_id))


class ExposureMerger:
    """Makes two ids count as one user."""

    def __init__(self, connection: sa.Connection, epochs: EpochRepository) -> None:
        self._connection = connection
        self._epochs = epochs

    def merge_exposures(self, source_id: str, target_id: str, *, is_source_first: bool) -> None:
        """Give the exposures of `source_id` to `target_id`.

        Where both have one, the earlier is kept and gets the other's rewards. `is_source_first`
        decides within an epoch.
        """
        sources = list_exposures(self._connection, source_id)
        targets = list_exposures(self._connection, target_id) if sources else {}
        for key in sources.keys() & targets.keys():
            pair = [(source_id, sources[key]), (target_id, targets[key])]
            ordered_pair = pair if is_source_first else reversed(pair)
            (kept_id, kept), (dropped_id, dropped) = sorted(
                ordered_pair, key=lambda each: each[1].epoch
            )
            self._remove_exposure(key, dropped_id, dropped)
            self._add_totals(key, kept_id, kept, dropped.metric_totals)
        move_totals = schema.user_metrics.update().where(_match_totals(source_id))
        self._connection.execute(move_totals.values(user_id=target_id))
        move_exposures = schema.exposures.update().where(_exposures.user_id == source_id)
        self._connection.execute(move_exposures.values(user_id=target_id))

    def _remove_exposure(self, key: ExposureKey, user_id: str, exposure: Exposure) -> None:
        for table in (schema.exposures, schema.user_metrics):
            statement = table.delete().filter_by(user_id=user_id, **key._asdict())
            self._connection.execute(statement)
        plan = self._get_plan(key, exposure)
        removals = {
            metric_key: MetricStatistics(count=-1, sum=-reward, sum_squares=-(reward**2))
            for metric_key, reward in compute_rewards(plan, key.segment, exposure).items()
        }
        MetricWriter(self._connection, self._epochs, plan).increment_metrics(removals)

    def _add_totals(
        self, key: ExposureKey, user_id: str, exposure: Exposure, totals: Mapping[str, float]
    ) -> None:
        merged = add_metric_totals(exposure, totals)
        rows = [
            (key.assignment_period, user_id, key.placement, key.segment, name, total)
            for name, total in merged.metric_totals.items()
        ]
        upsert_rows(self._connection, schema.user_metrics, rows)
        plan = self._get_plan(key, exposure)
        changes = compute_reward_changes(plan, key.segment, exposure, merged)
        MetricWriter(self._connection, self._epochs, plan).increment_metrics(changes)

    def _get_plan(self, key: ExposureKey, exposure: Exposure) -> Plan:
        return self._epochs.get_epoch(exposure.epoch).plans[key.placement]


def _match_totals(user_id: str) -> sa.ColumnElement[bool]:
    # The condition on the period is always true. It lets the query use the primary key.
    periods = sa.select(_exposures.assignment_period).where(_exposures.user_id == user_id)
    return _user_metrics.assignment_period.in_(periods) & (_user_metrics.user_id == user_id)
