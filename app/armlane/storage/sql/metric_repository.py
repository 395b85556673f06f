"""Counts and reward metrics by epoch, segment and arm. Every write is idempotent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import sqlalchemy as sa

from armlane.data.attribution_windows import AttributionWindows
from armlane.data.events import HIT_GRADE
from armlane.data.impressions import Impression, make_impression_id_prefix
from armlane.lifecycle.epoch import Epoch
from armlane.lifecycle.plan import Plan
from armlane.stats.counts import ArmCounts, Totals, TotalsByPlacement
from armlane.stats.metrics import RewardEvent
from armlane.storage.sql import schema
from armlane.storage.sql.aliases import resolve_aliases
from armlane.storage.sql.count_rows import select_counts
from armlane.storage.sql.counters import Counter, increment_counter, lock_counter
from armlane.storage.sql.database import Database, Row
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.metric_writer import AttributedEvent, MetricWriter
from armlane.storage.sql.orders import credit_orders

ROWS_PER_TRANSACTION = 20_000
"""Limits how long a transaction blocks the writers of feedback."""
RECENT_EVENT_COUNT = 500_000

_NO_WINDOWS = AttributionWindows(default_seconds=0)

_feedback = schema.feedback.c
_impressions = schema.impressions.c

_SELECT_UNCREDITED_EVENTS = (
    sa.select(
        _feedback.type,
        _feedback.value,
        _feedback.grade,
        _feedback.item_id,
        _impressions.id,
        _impressions.user_id,
        _impressions.epoch,
        _impressions.placement,
        _impressions.context,
        _impressions.arm,
        _impressions.is_hit,
    )
    .join_from(schema.feedback, schema.impressions, _feedback.impression_id == _impressions.id)
    .where(~_feedback.is_credited)
)


class MetricRepository:
    def __init__(self, database: Database, windows: AttributionWindows = _NO_WINDOWS) -> None:
        """`windows` says for how long after its epoch an exposure earns its user's purchases."""
        self._windows = windows
        self._database = database
        self._epochs = EpochRepository(database)

    def record_impressions(self, impressions: Sequence[Impression]) -> None:
        """Store the impressions, and count them and their users, in one transaction."""
        with self._database.begin_write() as connection:
            # Writers of metrics run one at a time, so that they cannot deadlock.
            lock_counter(connection, Counter.CREDITED_SEQUENCE)
            for plan, group in self._group_by_plan(resolve_aliases(connection, impressions)):
                MetricWriter(connection, self._epochs, plan).record_impressions(group)

    def credit_hits(self, through: int) -> bool:
        """Credit the events up to log sequence `through`. Return whether the log had new entries.

        The impressions that preceded them must have been recorded first.
        """
        initial_sequence = self._database.read_counter(Counter.CREDITED_SEQUENCE)
        sequence = initial_sequence
        while sequence < through:
            sequence = self._credit_next_range(through)
        return sequence > initial_sequence

    def prune_impressions(self, before: float, current_epoch: Epoch) -> None:
        """Delete the impressions served before Unix time `before`, and their users' exposures.

        The counts are kept, as are the exposures of holdouts and of running sticky experiments.
        """
        while self._delete_impression_batch(before):
            pass
        last_ended_epoch = self._epochs.get_last_ended_epoch(before)
        running_periods = [plan.assignment_period for plan in current_epoch.plans.values()]
        with self._database.begin_write() as connection:
            for table in (schema.exposures, schema.user_metrics):
                period = table.c.assignment_period
                is_expired = period.between(1, last_ended_epoch) & period.not_in(running_periods)
                connection.execute(table.delete().where(is_expired))

    def list_counts(
        self, placement: str, first_epoch: int = 0, last_epoch: int | None = None
    ) -> list[ArmCounts]:
        """Return the counts of an inclusive range of epochs, ordered by epoch, segment and arm."""
        with self._database.begin_snapshot() as connection:
            return select_counts(connection, placement, first_epoch, last_epoch)

    def get_totals(self) -> TotalsByPlacement:
        totals = defaultdict[str, dict[str, Totals]](dict)
        query = sa.select(schema.arm_totals).order_by(*schema.arm_totals.primary_key)
        with self._database.connect() as connection:
            for placement, arm, served, hits, fallbacks in connection.execute(query):
                totals[placement][arm] = Totals(served=served, hits=hits, fallbacks=fallbacks)
        return dict(totals)

    def list_buyer_totals(self) -> list[float]:
        """Return what each buyer spent in the latest `RECENT_EVENT_COUNT` entries of the log."""
        first_sequence = self._database.read_counter(Counter.LOG_SEQUENCE) - RECENT_EVENT_COUNT
        query = (
            sa.select(sa.func.sum(_feedback.value))
            .where(_feedback.log_sequence > first_sequence)
            .where(_feedback.type == "purchase", _feedback.value > 0)
            .group_by(_feedback.user_id)
        )
        with self._database.connect() as connection:
            return list(connection.scalars(query))

    def _credit_next_range(self, limit_sequence: int) -> int:
        """Credit one transaction's worth of events, and return the sequence that it reached."""
        with self._database.begin_write() as connection:
            after = lock_counter(connection, Counter.CREDITED_SEQUENCE)
            range_length = min(max(0, limit_sequence - after), ROWS_PER_TRANSACTION)
            through = increment_counter(connection, Counter.CREDITED_SEQUENCE, range_length)
            is_in_range = _feedback.log_sequence.between(after + 1, through)
            rows = connection.execute(_SELECT_UNCREDITED_EVENTS.where(is_in_range)).all()
            for plan, events in self._group_by_plan(map(_decode_attributed_event, rows)):
                MetricWriter(connection, self._epochs, plan).credit_events(events)
            credit_orders(connection, self._epochs, self._windows, is_in_range)
        return through

    def _delete_impression_batch(self, before: float) -> int:
        is_expired = _impressions.id < make_impression_id_prefix(before)
        batch = sa.select(_impressions.id).where(is_expired).limit(ROWS_PER_TRANSACTION)
        with self._database.begin_write() as connection:
            result = connection.execute(
                schema.impressions.delete().where(_impressions.id.in_(batch))
            )
            return result.rowcount

    def _group_by_plan[Record: (Impression, AttributedEvent)](
        self, records: Iterable[Record]
    ) -> Iterator[tuple[Plan, list[Record]]]:
        groups = defaultdict(list)
        for record in records:
            groups[record.epoch, record.placement].append(record)
        for (epoch, placement), group in groups.items():
            yield self._epochs.get_epoch(epoch).plans[placement], group


def _decode_attributed_event(row: Row) -> AttributedEvent:
    (
        event_type,
        value,
        grade,
        item_id,
        impression_id,
        user_id,
        epoch,
        placement,
        context,
        arm,
        is_hit,
    ) = row
    return AttributedEvent(
        event=RewardEvent(type=event_type, value=value, is_hit=grade >= HIT_GRADE),
        item_id=item_id,
        impression_id=impression_id,
        user_id=user_id,
        epoch=epoch,
        placement=placement,
        context=context,
        arm=arm,
        is_impression_hit=is_hit,
    )
