"""Changes to one user's imported history, inside the transaction of an erasure or a merge."""

import sqlalchemy as sa

from armlane.data.id_index import hash_ids
from armlane.storage.sql import schema
from armlane.storage.sql.counters import Counter, increment_counter
from armlane.storage.sql.event_history import merge_histories

_table = schema.imported_interactions


def has_imported_history(connection: sa.Connection, user_id: str) -> bool:
    has_events = sa.exists().where(_table.c.user_id == user_id, _table.c.event_count > 0)
    return bool(connection.scalar(sa.select(has_events)))


def delete_imported_history(connection: sa.Connection, user_id: str) -> int:
    """Return the number of deleted events."""
    statement = _table.delete().where(_table.c.user_id == user_id)
    rows = connection.execute(statement.returning(_table.c.event_count, _table.c.events))
    documents = [row.events for row in rows if row.event_count]
    return len(merge_histories(documents)["type"]) if documents else 0


def move_imported_history(connection: sa.Connection, source_id: str, target_id: str) -> int:
    """Give the events to the user `target_id`, and return their number. The worker rereads them."""
    origin = sa.case((_table.c.origin == 0, hash_origin(source_id)), else_=_table.c.origin)
    moved_rows = connection.execute(
        _table.update()
        .where(_table.c.user_id == source_id)
        .values(user_id=target_id, origin=origin)
        .returning(_table.c.import_id, _table.c.event_count)
    ).all()
    if moved_rows:
        version = increment_counter(connection, Counter.IMPORT_ID, 1)
        is_affected = schema.imports.c.id.in_({row.import_id for row in moved_rows})
        connection.execute(schema.imports.update().where(is_affected).values(version=version))
    return sum(row.event_count for row in moved_rows)


def hash_origin(merged_id: str) -> int:
    """Return a key that keeps a merged id's history apart from that of the user it joined."""
    return int(hash_ids([merged_id]).view("<i8").item())
