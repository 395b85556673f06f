"""The stored records that attribution needs beyond the open impressions in Redis."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from armlane.data.events import Event
from armlane.data.impressions import Impression, make_impression_id_prefix
from armlane.storage.sql import schema
from armlane.storage.sql.aliases import find_alias_targets
from armlane.storage.sql.bulk_insert import batch_parameters
from armlane.storage.sql.database import Database, Query, Row
from armlane.storage.sql.event_repository import SELECT_EVENTS
from armlane.storage.sql.impression_repository import ImpressionRepository
from armlane.storage.sql.impression_rows import decode_impression

MAX_ROWS_PER_USER = 1000
"""Only this many of a user's latest impressions, and of their events, are certain to be read."""
TYPICAL_ROWS_PER_USER = 20
"""Sets how many rows one query may return for a batch of users."""

_feedback = schema.feedback.c
_impressions = schema.impressions.c


class AttributionHistory(NamedTuple):
    alias_targets: dict[str, str]
    """By merged id, the user under whom its records are stored."""
    impressions: list[Impression]
    attributed_events: list[Event]
    """Oldest first."""


class AttributionRepository:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._impressions = ImpressionRepository(database)

    def load_history(self, events: Sequence[Event], since: float) -> AttributionHistory:
        """Return the impressions that `events` name, and for the others, their users' records.

        Those records start at Unix time `since`.
        """
        with self._database.connect() as connection:
            targets = find_alias_targets(connection, (event.user_id for event in events))
            user_items = {
                (targets.get(event.user_id, event.user_id), event.item_id)
                for event in events
                if event.recommendation_id is None
            }
            user_ids = {user_id for user_id, _ in user_items}
            impressions = _select_impressions(connection, user_ids, since)
            attributed_events = [
                event
                for event in _select_events(connection, user_ids, since)
                if event.impression_id and (event.user_id, event.item_id) in user_items
            ]
        # An anonymous impression is not among those of the user who clicked it.
        missing_ids = {event.impression_id for event in attributed_events if event.impression_id}
        missing_ids |= {event.recommendation_id for event in events if event.recommendation_id}
        missing_ids.difference_update(impression.id for impression in impressions)
        if missing_ids:
            impressions += self._impressions.find_impressions(list(missing_ids))
        return AttributionHistory(
            alias_targets=targets, impressions=impressions, attributed_events=attributed_events
        )


def _select_impressions(
    connection: sa.Connection, user_ids: Iterable[str], since: float
) -> list[Impression]:
    query = sa.select(schema.impressions).where(_impressions.id >= make_impression_id_prefix(since))
    rows = _select_latest_rows(connection, query, user_ids, time_column=_impressions.id)
    return [decode_impression(row) for row in rows]


def _select_events(connection: sa.Connection, user_ids: Iterable[str], since: float) -> list[Event]:
    query = SELECT_EVENTS.where(_feedback.occurred_at >= since)
    rows = _select_latest_rows(connection, query, user_ids, time_column=_feedback.occurred_at)
    return sorted(map(Event._make, rows), key=attrgetter("occurred_at"))


def _select_latest_rows(
    connection: sa.Connection, query: Query, user_ids: Iterable[str], *, time_column: sa.Column[Any]
) -> Iterator[Row]:
    """Yield the users' rows. A batch that has a heavy user is read user by user, with a limit."""
    user_column = time_column.table.c.user_id
    for batch in batch_parameters(user_ids):
        row_limit = MAX_ROWS_PER_USER + TYPICAL_ROWS_PER_USER * (len(batch) - 1)
        rows = connection.execute(query.where(user_column.in_(batch)).limit(row_limit)).all()
        if len(rows) < row_limit:
            yield from rows
            continue
        latest_query = query.order_by(time_column.desc()).limit(MAX_ROWS_PER_USER)
        for user_id in batch:
            yield from connection.execute(latest_query.where(user_column == user_id))
