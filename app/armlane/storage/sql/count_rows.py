"""Conversion between `ArmCounts` and the rows of `arm_counts` and `arm_metrics`."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import sqlalchemy as sa

from armlane.lifecycle.counting import create_empty_counts
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.routing_config import NON_HOLDOUT_ARM
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import MetricStatistics
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import insert_rows
from armlane.storage.sql.database import Row, stream_rows

type _MetricsByCountsKey = dict[tuple[int, str, str], dict[str, MetricStatistics]]
"""By epoch, segment and arm, then by metric name."""

_arm_counts = schema.arm_counts.c
_arm_metrics = schema.arm_metrics.c

_SELECT_COUNTS = sa.select(
    _arm_counts.epoch,
    _arm_counts.segment,
    _arm_counts.arm,
    _arm_counts.share,
    _arm_counts.impression_count,
    _arm_counts.hit_count,
    _arm_counts.fallback_count,
).order_by(_arm_counts.epoch, _arm_counts.segment, _arm_counts.arm)
_SELECT_METRICS = sa.select(
    _arm_metrics.epoch,
    _arm_metrics.segment,
    _arm_metrics.arm,
    _arm_metrics.metric,
    _arm_metrics.count,
    _arm_metrics.sum,
    _arm_metrics.sum_squares,
)


def insert_empty_counts(connection: sa.Connection, plan: Plan, segment: str) -> None:
    """Create a row of zeros for each arm, so that its share is stored even if it is not served."""
    counts = create_empty_counts(plan, segment)
    count_rows = [
        (plan.placement, row.epoch, segment, row.arm, row.share, 0, 0, 0) for row in counts
    ]
    insert_rows(connection, schema.arm_counts, count_rows)
    if not segment:
        arms = [row.arm for row in counts if row.arm != NON_HOLDOUT_ARM]
        insert_rows(connection, schema.arm_totals, [(plan.placement, arm, 0, 0, 0) for arm in arms])


def delete_count_blocks(connection: sa.Connection, placement: str, epoch: int) -> None:
    """Delete the cached sums that include `epoch`. Every change to its counts must call this."""
    blocks = schema.count_blocks.c
    has_epoch = (blocks.last_epoch >= epoch) & (blocks.first_epoch <= epoch)
    connection.execute(schema.count_blocks.delete().where(blocks.placement == placement, has_epoch))


def select_counts(
    connection: sa.Connection, placement: str, first_epoch: int, last_epoch: int | None
) -> list[ArmCounts]:
    """Return the counts of an inclusive range of epochs, ordered by epoch, segment and arm."""
    counts_query = _SELECT_COUNTS.where(
        _match_epochs(schema.arm_counts, placement, first_epoch, last_epoch)
    )
    metrics_query = _SELECT_METRICS.where(
        _match_epochs(schema.arm_metrics, placement, first_epoch, last_epoch)
    )
    metrics = _decode_metrics(chain.from_iterable(stream_rows(connection, metrics_query)))
    count_rows = chain.from_iterable(stream_rows(connection, counts_query))
    return [_decode_counts(row, metrics) for row in count_rows]


def _match_epochs(
    table: sa.Table, placement: str, first_epoch: int, last_epoch: int | None
) -> sa.ColumnElement[bool]:
    condition = sa.and_(table.c.placement == placement, table.c.epoch >= first_epoch)
    return condition if last_epoch is None else condition & (table.c.epoch <= last_epoch)


def _decode_metrics(rows: Iterable[Row]) -> _MetricsByCountsKey:
    metrics: _MetricsByCountsKey = defaultdict(dict)
    for epoch, segment, arm, metric, count, reward_sum, sum_squares in rows:
        statistics = MetricStatistics(count=count, sum=reward_sum, sum_squares=sum_squares)
        metrics[epoch, segment, arm][metric] = statistics
    return metrics


def _decode_counts(row: Row, metrics: _MetricsByCountsKey) -> ArmCounts:
    epoch, segment, arm, share, impression_count, hit_count, fallback_count = row
    return ArmCounts(
        epoch=epoch,
        segment=segment,
        arm=arm,
        share=share,
        impression_count=impression_count,
        hit_count=hit_count,
        fallback_count=fallback_count,
        metrics=metrics.get((epoch, segment, arm), {}),
    )
