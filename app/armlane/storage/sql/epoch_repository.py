"""Published epochs, and the last epoch of each experiment."""

from functools import lru_cache

import sqlalchemy as sa

from armlane.errors import UnavailableError
from armlane.lifecycle.epoch import Epoch
from armlane.lifecycle.plan import Plan
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import insert_rows, upsert_rows
from armlane.storage.sql.count_rows import insert_empty_counts
from armlane.storage.sql.database import Database, Query
from armlane.storage.sql.epoch_records import deserialise_epoch, serialise_epoch

CACHED_EPOCH_COUNT = 64

_epochs = schema.epochs.c
_experiments = schema.experiments.c
_SELECT_EPOCH_KEYS = sa.select(_epochs.number, _epochs.started_at).limit(1)


class EpochRepository:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._load_cached_epoch = lru_cache(CACHED_EPOCH_COUNT)(self._load_epoch)

    def get_epoch(self, number: int) -> Epoch:
        """Raise LookupError if `number` has not been published."""
        epoch = self._find_epoch(_SELECT_EPOCH_KEYS.where(_epochs.number == number))
        if epoch is None:
            raise LookupError(f"There is no epoch {number}; expected a published epoch")
        return epoch

    def get_latest_epoch(self) -> Epoch | None:
        return self._find_epoch(_SELECT_EPOCH_KEYS.order_by(_epochs.number.desc()))

    def find_running_epoch(self, timestamp: float) -> Epoch | None:
        """Return the epoch that was being served at Unix time `timestamp`."""
        query = _SELECT_EPOCH_KEYS.where(_epochs.started_at <= timestamp)
        return self._find_epoch(query.order_by(_epochs.started_at.desc(), _epochs.number.desc()))

    def list_epochs(self, limit: int, before: int | None = None) -> list[Epoch]:
        """Return the epochs whose numbers are below `before`, newest first."""
        query = sa.select(_epochs.record).order_by(_epochs.number.desc()).limit(limit)
        if before is not None:
            query = query.where(_epochs.number < before)
        with self._database.connect() as connection:
            return [deserialise_epoch(record) for record in connection.scalars(query)]

    def list_experiment_plans(self, placement: str) -> list[Plan]:
        """Return the last plan of each of the placement's experiments, newest first."""
        query = sa.select(_experiments.last_epoch).where(_experiments.placement == placement)
        with self._database.connect() as connection:
            numbers = connection.scalars(query.order_by(_experiments.last_epoch.desc())).all()
        return [self.get_epoch(number).plans[placement] for number in numbers]

    def find_experiment_plan(self, placement: str, number: int | None = None) -> Plan | None:
        """Return the last plan of the placement's experiment `number`, by default its latest."""
        query = sa.select(_experiments.last_epoch).where(_experiments.placement == placement)
        if number is not None:
            query = query.where(_experiments.number == number)
        with self._database.connect() as connection:
            last_epoch = connection.scalar(query.order_by(_experiments.number.desc()).limit(1))
        return self.get_epoch(last_epoch).plans[placement] if last_epoch else None

    def get_last_ended_epoch(self, timestamp: float) -> int:
        """Return the number of the last epoch that had ended by `timestamp`, or 0 if none had."""
        running_epoch = self.find_running_epoch(timestamp)
        return running_epoch.number - 1 if running_epoch else 0

    def get_first_followed_epoch(self, number: int, follow_up_epochs: int) -> int:
        """Return the first epoch whose new users are still followed during epoch `number`."""
        index = sa.select(_epochs.follow_up_index).where(_epochs.number == number)
        is_followed = _epochs.follow_up_index > index.scalar_subquery() - follow_up_epochs
        query = sa.select(_epochs.number).where(is_followed)
        with self._database.connect() as connection:
            ordered_query = query.order_by(_epochs.follow_up_index, _epochs.number)
            return connection.scalar(ordered_query.limit(1)) or number

    def get_first_open_epoch(self, placement: str, closed_epoch: int) -> int:
        """Return the first epoch whose new users can still earn a reward in their experiment.

        `closed_epoch` is the last one whose attribution windows have closed.
        """
        plan = self.get_epoch(closed_epoch + 1).plans.get(placement)
        if plan is None or plan.assignment_period == plan.epoch:
            return closed_epoch + 1
        follow_up_epochs = plan.config.experiment.follow_up_epochs
        first_followed_epoch = self.get_first_followed_epoch(plan.epoch, follow_up_epochs)
        return max(plan.assignment_period, first_followed_epoch)

    def publish_epoch(self, epoch: Epoch) -> None:
        """Store `epoch`. Its number is the primary key, so only one worker can publish it."""
        record = serialise_epoch(epoch)
        experiment_rows = [
            (placement, plan.config.experiment.number, plan.epoch)
            for placement, plan in epoch.plans.items()
        ]
        with self._database.begin_write() as connection:
            previous_index = connection.scalar(sa.select(sa.func.max(_epochs.follow_up_index)))
            follow_up_index = (previous_index or 0) + epoch.advances_follow_up
            epoch_row = (epoch.number, epoch.started_at, record, follow_up_index)
            if not insert_rows(connection, schema.epochs, [epoch_row]):
                raise UnavailableError(f"Another worker has published epoch {epoch.number}")
            upsert_rows(connection, schema.experiments, experiment_rows)
            for plan in epoch.plans.values():
                insert_empty_counts(connection, plan, segment="")

    def _find_epoch(self, key_query: Query) -> Epoch | None:
        with self._database.connect() as connection:
            key = connection.execute(key_query).first()
        return self._load_cached_epoch(*key) if key else None

    def _load_epoch(self, number: int, _started_at: float) -> Epoch:
        """The start time is part of the cache key, because a restored database reuses numbers."""
        return self.list_epochs(limit=1, before=number + 1)[0]
