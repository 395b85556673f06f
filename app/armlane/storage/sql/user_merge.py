"""Moves the rows of a visitor to a user, a limited number in each transaction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import inf

import sqlalchemy as sa

from armlane.data.impressions import Impression
from armlane.errors import InputError
from armlane.lifecycle.epoch import Epoch
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import upsert_rows
from armlane.storage.sql.counters import Counter, increment_counter, lock_counter
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.exposure_merger import ExposureMerger, find_first_exposure_epoch
from armlane.storage.sql.imported_users import has_imported_history, move_imported_history
from armlane.storage.sql.user_erasure import RowCounts, append_erasure

_feedback = schema.feedback.c
_impressions = schema.impressions.c


@dataclass(frozen=True, kw_only=True)
class Merge:
    visitor_id: str
    user_id: str
    allows_account: bool = False
    """Whether `visitor_id` may have imported history or visitors of its own."""
    open_impressions: Sequence[Impression] = ()
    """Of both ids. They may not have reached SQL yet."""


def merge_user_rows(
    connection: sa.Connection, row_limit: int, *, merge: Merge, epochs: EpochRepository
) -> RowCounts:
    """Move up to `row_limit` of the visitor's events and impressions, and all their other rows."""
    log_sequence = append_erasure(connection, merge.visitor_id)
    credited_sequence = lock_counter(connection, Counter.CREDITED_SEQUENCE)
    if not merge.allows_account:
        _reject_account(connection, merge.visitor_id)

    is_visitor_first = _is_visitor_exposed_first(connection, merge, epochs.get_latest_epoch())
    first_id = merge.visitor_id if is_visitor_first else merge.user_id
    _share_assignment_id(connection, merge, first_id, log_sequence)
    _write_alias(connection, merge)
    ExposureMerger(connection, epochs).merge_exposures(
        merge.visitor_id, merge.user_id, is_source_first=is_visitor_first
    )
    return RowCounts(
        event_count=_move_events(connection, merge, row_limit, credited_sequence),
        imported_count=move_imported_history(connection, merge.visitor_id, merge.user_id),
        impression_count=_move_impressions(connection, merge, row_limit),
    )


def _reject_account(connection: sa.Connection, visitor_id: str) -> None:
    """A merge cannot be undone, and on a shared computer it would join two people."""
    if has_imported_history(connection, visitor_id):
        evidence = "has imported history"
    elif connection.scalar(
        sa.select(sa.exists().where(schema.user_aliases.c.user_id == visitor_id))
    ):
        evidence = "was the user_id of an earlier merge"
    else:
        return
    raise InputError(
        f"{visitor_id!r} {evidence}, so it is an account; "
        "expected an anonymous visitor, or merge_accounts=true",
        field="visitor_id",
    )


def _is_visitor_exposed_first(connection: sa.Connection, merge: Merge, epoch: Epoch | None) -> bool:
    """Return whether the visitor's arm, not the user's, is the first that the person was shown."""
    if epoch is None:
        return False
    periods = _list_longest_periods(epoch)
    visitor_time = _find_first_exposure(
        connection, merge.visitor_id, periods, merge.open_impressions
    )
    user_time = _find_first_exposure(connection, merge.user_id, periods, merge.open_impressions)
    return visitor_time < user_time


def _list_longest_periods(epoch: Epoch) -> set[int]:
    """Return the periods of the sticky experiments and holdouts or, without any, the epoch's."""
    plans = epoch.plans.values()
    periods = {plan.assignment_period for plan in plans if plan.config.experiment.sticky}
    periods |= {-plan.config.holdout.first_epoch for plan in plans if plan.config.holdout}
    return periods or {epoch.number}


def _find_first_exposure(
    connection: sa.Connection,
    user_id: str,
    periods: Collection[int],
    open_impressions: Sequence[Impression],
) -> tuple[float, float]:
    """Return a sort key: the epoch, and the time unless the impression has closed."""
    first_epoch = min(map(abs, periods))
    open_exposures = [
        (impression.epoch, impression.served_at)
        for impression in open_impressions
        if impression.user_id == user_id and impression.epoch >= first_epoch
    ]
    open_exposure = min(open_exposures, default=(inf, inf))
    stored_epoch = find_first_exposure_epoch(connection, user_id, periods)
    if stored_epoch is not None and stored_epoch < open_exposure[0]:
        return stored_epoch, -inf
    return open_exposure


def _share_assignment_id(
    connection: sa.Connection, merge: Merge, first_id: str, log_sequence: int
) -> None:
    """Assign both ids as `first_id` is assigned."""
    query = sa.select(schema.assignment_ids.c.assignment_id).filter_by(user_id=first_id)
    inherited_id = connection.scalar(query)
    # The log's erasure of the visitor drops their assignment id, so it is logged again.
    rows = [
        (user_id, inherited_id or first_id, log_sequence)
        for user_id in (merge.visitor_id, merge.user_id)
        if inherited_id or user_id != first_id
    ]
    upsert_rows(connection, schema.assignment_ids, rows)


def _write_alias(connection: sa.Connection, merge: Merge) -> None:
    """Every alias points directly at its user, so that one lookup resolves it."""
    connection.execute(schema.user_aliases.delete().filter_by(alias_id=merge.user_id))
    redirect = schema.user_aliases.update().filter_by(user_id=merge.visitor_id)
    connection.execute(redirect.values(user_id=merge.user_id))
    upsert_rows(connection, schema.user_aliases, [(merge.visitor_id, merge.user_id)])


def _move_events(
    connection: sa.Connection, merge: Merge, row_limit: int, credited_sequence: int
) -> int:
    """Move the visitor's oldest events to the end of the log, and return their number."""
    query = sa.select(_feedback.log_sequence).where(_feedback.user_id == merge.visitor_id)
    query = query.order_by(_feedback.occurred_at).limit(row_limit)
    sequences = sorted(connection.scalars(query))
    if not sequences:
        return 0
    after = increment_counter(connection, Counter.LOG_SEQUENCE, len(sequences)) - len(sequences)
    move_event = (
        schema.feedback.update()
        .where(_feedback.log_sequence == sa.bindparam("source_sequence"))
        .values(
            log_sequence=sa.bindparam("target_sequence"),
            user_id=merge.user_id,
            # An event that has been credited must not be credited again at its new sequence.
            is_credited=_feedback.is_credited | (_feedback.log_sequence <= credited_sequence),
        )
    )
    moves = [
        {"source_sequence": source_sequence, "target_sequence": target_sequence}
        for target_sequence, source_sequence in enumerate(sequences, after + 1)
    ]
    connection.execute(move_event, moves)
    return len(moves)


def _move_impressions(connection: sa.Connection, merge: Merge, row_limit: int) -> int:
    """The newest move first, because their rewards must find the exposures under the same id."""
    query = sa.select(_impressions.id).where(_impressions.user_id == merge.visitor_id)
    newest_ids = query.order_by(_impressions.id.desc()).limit(row_limit)
    statement = schema.impressions.update().where(_impressions.id.in_(newest_ids))
    return connection.execute(statement.values(user_id=merge.user_id)).rowcount
