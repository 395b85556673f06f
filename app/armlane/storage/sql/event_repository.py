"""Feedback events, and the change log that numbers them together with item edits and erasures."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import chain, compress
from typing import NamedTuple

import sqlalchemy as sa

from armlane.data.events import AssignmentId, AttributionCounts, ChangeBatch, Event, Interaction
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import RowValues, insert_rows
from armlane.storage.sql.counters import Counter, increment_counter
from armlane.storage.sql.database import Database
from armlane.storage.sql.item_repository import ItemRepository
from armlane.storage.sql.rule_repository import RuleRepository

_assignment_ids = schema.assignment_ids.c
_feedback = schema.feedback.c

SELECT_EVENTS = sa.select(*(_feedback[name] for name in Event._fields))
# The columns are in the order of `Interaction`'s fields.
_SELECT_INTERACTIONS = sa.select(
    _feedback.user_id,
    _feedback.item_id,
    _feedback.type,
    _feedback.grade,
    _feedback.impression_id.is_not(None),
    _feedback.occurred_at,
)


class AppendResult(NamedTuple):
    is_new: list[bool]
    """For each event, whether it was stored. A duplicate repeats an id, user, item and type."""
    changes: ChangeBatch


class EventRepository:
    """In every method, `after` is an exclusive log sequence and `through` an inclusive one."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._items = ItemRepository(database)
        self._rules = RuleRepository(database)

    def get_latest_sequence(self) -> int:
        return self._database.read_counter(Counter.LOG_SEQUENCE)

    def append_events(self, events: Sequence[Event]) -> AppendResult:
        """Commit `events` in one transaction."""
        with self._database.begin_write() as connection:
            through = increment_counter(connection, Counter.LOG_SEQUENCE, len(events))
            after = through - len(events)
            sequences = range(after + 1, through + 1)
            rows = map(_encode_event, sequences, events, strict=True)
            if insert_rows(connection, schema.feedback, rows) == len(events):
                is_new = [True] * len(events)
            else:
                query = sa.select(_feedback.log_sequence).where(_feedback.log_sequence > after)
                inserted_sequences = set(connection.scalars(query))
                is_new = [sequence in inserted_sequences for sequence in sequences]
        changes = ChangeBatch(
            after_sequence=after,
            through_sequence=through,
            interactions=[event.to_interaction() for event in compress(events, is_new)],
        )
        return AppendResult(is_new=is_new, changes=changes)

    def get_changes(self, after: int) -> ChangeBatch:
        """Return the rest of the change log."""
        through = self.get_latest_sequence()
        if through <= after:
            return ChangeBatch(after_sequence=after, through_sequence=after)
        return ChangeBatch(
            after_sequence=after,
            through_sequence=through,
            interactions=list(chain.from_iterable(self.stream_interactions(after, through))),
            items=self._items.list_changed_items(after),
            erased_user_hashes=self.list_erased_user_hashes(after, through),
            assignment_ids=self.list_assignment_ids(after, through),
            rule_changes=self._rules.list_latest_changes(after),
        )

    def stream_interactions(self, after: int, through: int) -> Iterator[list[Interaction]]:
        """Yield the events of a range of the log, in chunks, in commit order."""
        is_in_range = _feedback.log_sequence.between(after + 1, through)
        query = _SELECT_INTERACTIONS.where(is_in_range).order_by(_feedback.log_sequence)
        for rows in self._database.stream(query):
            yield [Interaction._make(row) for row in rows]

    def stream_user_interactions(
        self, user_ids: Sequence[str], through: int
    ) -> Iterator[list[Interaction]]:
        """Yield the events of `user_ids`, in chunks, with each user's in commit order."""
        if through == 0:
            return
        query = _SELECT_INTERACTIONS.where(_feedback.log_sequence <= through)
        query = query.order_by(_feedback.user_id, _feedback.log_sequence)
        for rows in self._database.stream_matching(query, _feedback.user_id, user_ids):
            yield [Interaction._make(row) for row in rows]

    def stream_events(self, user_id: str | None = None) -> Iterator[Event]:
        """Yield the events of `user_id`, or of all users, in commit order."""
        query = SELECT_EVENTS.order_by(_feedback.log_sequence)
        if user_id is not None:
            query = query.where(_feedback.user_id == user_id)
        for rows in self._database.stream(query):
            yield from map(Event._make, rows)

    def list_erased_user_hashes(self, after: int, through: int) -> list[int]:
        is_in_range = schema.erasures.c.log_sequence.between(after + 1, through)
        query = sa.select(schema.erasures.c.user_hash).where(is_in_range)
        with self._database.connect() as connection:
            return [int(user_hash, 16) for user_hash in connection.scalars(query)]

    def list_assignment_ids(self, after: int, through: int) -> list[AssignmentId]:
        query = sa.select(_assignment_ids.user_id, _assignment_ids.assignment_id)
        query = query.where(_assignment_ids.log_sequence.between(after + 1, through))
        with self._database.connect() as connection:
            return [AssignmentId._make(row) for row in connection.execute(query)]

    def summarise_attribution(self, event_count: int) -> AttributionCounts:
        """Return the counts of the latest events, at most `event_count` of them."""
        recommendation_id_count = sa.func.count(_feedback.recommendation_id)
        query = sa.select(
            sa.func.count().label("total"),
            sa.func.count(_feedback.impression_id).label("attributed"),
            recommendation_id_count.label("with_recommendation_id"),
            recommendation_id_count.filter(_feedback.impression_id.is_(None)).label("unmatched"),
        ).where(_feedback.log_sequence > self.get_latest_sequence() - event_count)
        with self._database.connect() as connection:
            counts = connection.execute(query).one()
        return AttributionCounts(
            event_count=counts.total,
            attributed_count=counts.attributed,
            with_recommendation_id_count=counts.with_recommendation_id,
            unmatched_count=counts.unmatched,
        )


def _encode_event(log_sequence: int, event: Event) -> RowValues:
    is_credited = False
    return (log_sequence, *event, _hash_subject(event), is_credited)


def _hash_subject(event: Event) -> int:
    """Return a signed 64-bit hash of the event's user, item and type."""
    subject = f"{event.user_id}\0{event.item_id}\0{event.type}"
    return int.from_bytes(sha256(subject.encode()).digest()[:8], signed=True)
