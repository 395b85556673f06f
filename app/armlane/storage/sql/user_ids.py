"""Lists the users, whose ids the snapshot holds only as hashes."""

from collections.abc import Iterator

import sqlalchemy as sa

from armlane.storage.sql import schema
from armlane.storage.sql.database import Database

PAGE_SIZE = 10_000


def stream_user_ids(database: Database) -> Iterator[str]:
    """Yield each user who has a live or imported event, once. No transaction outlives a page."""
    tables = (schema.feedback, schema.imported_interactions)
    user_id = sa.union(*map(_select_next_ids, tables)).subquery().c.user_id
    query = sa.select(user_id).order_by(user_id).limit(PAGE_SIZE)
    last_id = ""
    while True:
        with database.connect() as connection:
            user_ids = connection.scalars(query, {"last_id": last_id}).all()
        if not user_ids:
            return
        yield from user_ids
        last_id = user_ids[-1]


def _select_next_ids(table: sa.Table) -> sa.Select[str]:
    user_id = table.c.user_id
    page = sa.select(user_id).where(user_id > sa.bindparam("last_id")).distinct()
    return sa.select(page.order_by(user_id).limit(PAGE_SIZE).subquery().c.user_id)
