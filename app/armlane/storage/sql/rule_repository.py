"""The stored rules of placements. Every change is an entry of the change log."""

from collections.abc import Sequence

import orjson
import sqlalchemy as sa

from armlane.data.merchandising import RuleChange, RuleDocument
from armlane.storage.sql.counters import Counter, increment_counter
from armlane.storage.sql.database import Database, Row
from armlane.storage.sql.schema.rules import rule_changes

_changes = rule_changes.c
_LATEST_SEQUENCES = (
    sa.select(sa.func.max(_changes.log_sequence))
    .where(_changes.log_sequence > sa.bindparam("after"))
    .group_by(_changes.placement)
)
_SELECT_LATEST_CHANGES = sa.select(rule_changes).where(_changes.log_sequence.in_(_LATEST_SEQUENCES))


class RuleRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def replace_rules(
        self, placement: str, rules: Sequence[RuleDocument], reason: str | None, now: float
    ) -> RuleChange:
        with self._database.begin_write() as connection:
            change = RuleChange(
                placement=placement,
                rules=rules,
                reason=reason,
                changed_at=now,
                log_sequence=increment_counter(connection, Counter.LOG_SEQUENCE, 1),
            )
            row = change._asdict() | {"rules": orjson.dumps(rules).decode()}
            connection.execute(sa.insert(rule_changes), row)
        return change

    def list_latest_changes(self, after: int) -> list[RuleChange]:
        """Return the current rules of each placement that changed after log sequence `after`."""
        with self._database.connect() as connection:
            rows = connection.execute(_SELECT_LATEST_CHANGES, {"after": after})
            return [_decode_change(row) for row in rows]

    def list_changes(self, placement: str, limit: int, before: int | None) -> list[RuleChange]:
        """Return the placement's changes, newest first. `before` is a log sequence number."""
        query = sa.select(rule_changes).where(_changes.placement == placement)
        if before is not None:
            query = query.where(_changes.log_sequence < before)
        query = query.order_by(_changes.log_sequence.desc()).limit(limit)
        with self._database.connect() as connection:
            return [_decode_change(row) for row in connection.execute(query)]


def _decode_change(row: Row) -> RuleChange:
    return RuleChange(
        placement=row.placement,
        rules=orjson.loads(row.rules),
        reason=row.reason,
        changed_at=row.changed_at,
        log_sequence=row.log_sequence,
    )
