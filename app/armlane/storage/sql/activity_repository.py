"""Summaries of recent traffic. Each reads a bounded range, however long the history is."""

from collections import Counter
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from armlane.data.events import HIT_GRADE
from armlane.lifecycle.routing_config import NON_HOLDOUT_ARM
from armlane.stats.metrics import RevenueMetric
from armlane.storage.sql import schema
from armlane.storage.sql.database import Database, Query

ITEM_IMPRESSION_COUNT = 10_000
"""How many of the latest impressions an item's activity covers."""
USER_IMPRESSION_COUNT = 200
"""How many of the latest impressions are searched for recent users."""

_counts = schema.arm_counts.c
_metrics = schema.arm_metrics.c
_epochs = schema.epochs.c
_feedback = schema.feedback.c
_impressions = schema.impressions.c
_SELECT_LATEST_IMPRESSIONS = sa.select(schema.impressions).order_by(_impressions.id.desc())


class EpochTraffic(NamedTuple):
    """The sums over all arms and segments of one placement."""

    epoch: int
    started_at: float
    impression_count: int
    hit_count: int
    fallback_count: int
    revenue_reward: float


class ItemTraffic(NamedTuple):
    placement: str
    arm: str
    impression_count: int
    hit_count: int


class ItemActivity(NamedTuple):
    rows: list[ItemTraffic]
    searched_impression_count: int


class ActivityRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_epoch_traffic(self, placement: str, first_epoch: int) -> list[EpochTraffic]:
        """Return every epoch from `first_epoch` on, oldest first."""
        epochs_query = sa.select(_epochs.number, _epochs.started_at).order_by(_epochs.number)
        counts_query = _select_sums(
            schema.arm_counts,
            placement,
            first_epoch,
            _counts.impression_count,
            _counts.hit_count,
            _counts.fallback_count,
        )
        revenue_query = _select_sums(schema.arm_metrics, placement, first_epoch, _metrics.sum)
        revenue_query = revenue_query.where(_metrics.metric == RevenueMetric.name)
        with self._database.begin_snapshot() as connection:
            epochs = connection.execute(epochs_query.where(_epochs.number >= first_epoch)).all()
            counts = {row[0]: row[1:] for row in connection.execute(counts_query)}
            revenues = {row[0]: row[1] for row in connection.execute(revenue_query)}
        return [
            EpochTraffic._make(
                (epoch, start, *map(int, counts.get(epoch, (0, 0, 0))), revenues.get(epoch, 0.0))
            )
            for epoch, start in epochs
        ]

    def get_item_activity(self, item_id: str) -> ItemActivity:
        """Count the latest impressions that held the item, and those in which it was hit."""
        latest = _SELECT_LATEST_IMPRESSIONS.limit(ITEM_IMPRESSION_COUNT).subquery()
        is_item_hit = sa.exists().where(
            _feedback.user_id == latest.c.user_id,
            _feedback.impression_id == latest.c.id,
            _feedback.item_id == item_id,
            _feedback.grade >= HIT_GRADE,
        )
        query = sa.select(
            latest.c.placement, latest.c.arm, latest.c.item_ids, latest.c.is_hit & is_item_hit
        ).where(latest.c.item_ids.contains(orjson.dumps(item_id).decode(), autoescape=True))
        with self._database.begin_snapshot() as connection:
            searched_count = connection.scalar(sa.select(sa.func.count()).select_from(latest))
            matches = connection.execute(query).all()
        impression_counts = Counter[tuple[str, str]]()
        hit_counts = Counter[tuple[str, str]]()
        for placement, arm, item_ids_json, is_hit in matches:
            # LIKE ignores case in SQLite, and can match the end of a longer id.
            if item_id in orjson.loads(item_ids_json):
                impression_counts[placement, arm] += 1
                hit_counts[placement, arm] += is_hit
        rows = [
            ItemTraffic(*key, impression_count=count, hit_count=hit_counts[key])
            for key, count in sorted(impression_counts.items())
        ]
        return ItemActivity(rows=rows, searched_impression_count=searched_count or 0)

    def list_recent_users(self, limit: int) -> dict[str, float]:
        """Return when each of the latest users was last served, newest first."""
        latest = _SELECT_LATEST_IMPRESSIONS.limit(USER_IMPRESSION_COUNT).subquery()
        served_at = sa.func.max(latest.c.served_at)
        query = sa.select(latest.c.user_id, served_at).group_by(latest.c.user_id)
        with self._database.connect() as connection:
            rows = connection.execute(query.order_by(served_at.desc()).limit(limit))
            return {row[0]: row[1] for row in rows}


def _select_sums(
    table: sa.Table, placement: str, first_epoch: int, *columns: sa.ColumnElement[float]
) -> Query:
    """The rows of `NON_HOLDOUT_ARM` repeat those of the other arms."""
    return (
        sa.select(table.c.epoch, *map(sa.func.sum, columns))
        .where(table.c.placement == placement, table.c.epoch >= first_epoch)
        .where(table.c.arm != NON_HOLDOUT_ARM)
        .group_by(table.c.epoch)
    )
