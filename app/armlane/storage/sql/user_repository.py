"""Reads, merges and erases users. Other processes learn of both changes from the change log."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

import sqlalchemy as sa

from armlane.data.impressions import Impression
from armlane.lifecycle.counting import Exposure
from armlane.storage.sql import schema
from armlane.storage.sql.aliases import find_alias_targets
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.exposure_merger import ExposureKey, list_exposures
from armlane.storage.sql.sqlite_purge import flag_remaining_copies
from armlane.storage.sql.tombstones import find_erasure_times
from armlane.storage.sql.user_erasure import RowCounts, erase_user_rows
from armlane.storage.sql.user_merge import Merge, merge_user_rows

ROWS_PER_TRANSACTION = 5000
"""Limits how long one heavy user blocks the writers of feedback."""

type _BatchWriter = Callable[[sa.Connection, int], RowCounts]
"""Takes the maximum number of events, and of impressions, that it may process."""


class UserIdentity(NamedTuple):
    alias_ids: list[str]
    """The ids that were merged into the user."""
    merged_into: str | None
    erased_at: float | None


class UserRepository:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._epochs = EpochRepository(database)

    def get_identity(self, user_id: str) -> UserIdentity:
        query = sa.select(schema.user_aliases.c.alias_id).filter_by(user_id=user_id)
        with self._database.connect() as connection:
            return UserIdentity(
                alias_ids=sorted(connection.scalars(query)),
                merged_into=find_alias_targets(connection, [user_id]).get(user_id),
                erased_at=find_erasure_times(connection, [user_id]).get(user_id),
            )

    def list_exposures(self, user_id: str) -> dict[ExposureKey, Exposure]:
        with self._database.begin_snapshot() as connection:
            return list_exposures(connection, user_id)

    def merge_visitor(self, merge: Merge) -> RowCounts:
        """Give the visitor's records to the user. After a failure, a retry moves the rest."""
        return self._write_in_batches(partial(merge_user_rows, merge=merge, epochs=self._epochs))

    def erase_users(self, user_ids: Sequence[str], erased_at: float) -> RowCounts:
        """Delete every row about these ids, and leave tombstones. The counts by arm are kept."""
        counts = _sum_counts(
            self._write_in_batches(partial(erase_user_rows, user_id=user_id, erased_at=erased_at))
            for user_id in user_ids
        )
        flag_remaining_copies(self._database, user_ids)
        return counts

    def find_erasure_times(self, user_ids: Iterable[str]) -> dict[str, float]:
        with self._database.connect() as connection:
            return find_erasure_times(connection, user_ids)

    def drop_erased_impressions(self, impressions: Sequence[Impression]) -> list[Impression]:
        """Return the impressions that were served after any erasure of their user."""
        erasure_times = self.find_erasure_times(each.user_id for each in impressions)
        return [
            each for each in impressions if each.served_at > erasure_times.get(each.user_id, -inf)
        ]

    def delete_erasures(self, through: int) -> None:
        """Delete the erasures up to log sequence `through`, which every process has applied."""
        with self._database.begin_write() as connection:
            is_applied = schema.erasures.c.log_sequence <= through
            connection.execute(schema.erasures.delete().where(is_applied))

    def _write_in_batches(self, write_batch: _BatchWriter) -> RowCounts:
        batch_counts = []
        while True:
            started_at = time.monotonic()
            with self._database.begin_write() as connection:
                counts = write_batch(connection, ROWS_PER_TRANSACTION)
            batch_counts.append(counts)
            if max(counts.event_count, counts.impression_count) < ROWS_PER_TRANSACTION:
                return _sum_counts(batch_counts)
            # SQLite's waiting writers poll for the lock, so they need a gap in which it is free.
            time.sleep(time.monotonic() - started_at)


def _sum_counts(counts: Iterable[RowCounts]) -> RowCounts:
    return RowCounts._make(map(sum, zip(*counts, strict=True)))
