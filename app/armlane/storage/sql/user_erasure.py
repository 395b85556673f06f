"""Deletes the rows of one user id, a limited number in each transaction."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import batch_parameters
from armlane.storage.sql.counters import Counter, increment_counter, lock_counter
from armlane.storage.sql.exposure_merger import delete_exposures
from armlane.storage.sql.imported_users import delete_imported_history
from armlane.storage.sql.tombstones import hash_user_id, write_tombstone

_feedback = schema.feedback.c
_impressions = schema.impressions.c


class RowCounts(NamedTuple):
    """The numbers of a user's records that were deleted or moved."""

    event_count: int
    imported_count: int
    impression_count: int


def append_erasure(connection: sa.Connection, user_id: str) -> int:
    """Log the end of the user's history, and return the entry's sequence."""
    log_sequence = increment_counter(connection, Counter.LOG_SEQUENCE, 1)
    insert = schema.erasures.insert()
    connection.execute(insert.values(log_sequence=log_sequence, user_hash=hash_user_id(user_id)))
    return log_sequence


def erase_user_rows(
    connection: sa.Connection, row_limit: int, *, user_id: str, erased_at: float
) -> RowCounts:
    """Delete up to `row_limit` of the user's events and impressions, and all their other rows."""
    log_sequence = append_erasure(connection, user_id)
    # Without this lock, a concurrent writer of metrics could recreate the rows.
    lock_counter(connection, Counter.CREDITED_SEQUENCE)
    write_tombstone(connection, user_id, erased_at)
    delete_exposures(connection, user_id)
    _unlink_user(connection, user_id, log_sequence)

    sequences = sa.select(_feedback.log_sequence).where(_feedback.user_id == user_id)
    delete_events = schema.feedback.delete().where(
        _feedback.log_sequence.in_(sequences.limit(row_limit))
    )
    attributed_ids = connection.scalars(delete_events.returning(_feedback.impression_id)).all()
    own_ids = sa.select(_impressions.id).where(_impressions.user_id == user_id).limit(row_limit)
    # An attributed impression can be stored under an anonymous id.
    impression_ids = {*filter(None, attributed_ids), *connection.scalars(own_ids)}
    return RowCounts(
        event_count=len(attributed_ids),
        imported_count=delete_imported_history(connection, user_id),
        impression_count=_delete_impressions(connection, impression_ids),
    )


def _unlink_user(connection: sa.Connection, user_id: str, log_sequence: int) -> None:
    """Delete the id's alias and assignment id. Users who were assigned by it get their own."""
    connection.execute(schema.user_aliases.delete().filter_by(alias_id=user_id))
    connection.execute(schema.assignment_ids.delete().filter_by(user_id=user_id))
    revert = schema.assignment_ids.update().filter_by(assignment_id=user_id)
    connection.execute(
        revert.values(assignment_id=schema.assignment_ids.c.user_id, log_sequence=log_sequence)
    )


def _delete_impressions(connection: sa.Connection, impression_ids: Iterable[str]) -> int:
    return sum(
        connection.execute(schema.impressions.delete().where(_impressions.id.in_(batch))).rowcount
        for batch in batch_parameters(impression_ids)
    )
