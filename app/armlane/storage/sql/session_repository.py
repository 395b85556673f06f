"""Revoked dashboard sessions. They are in SQL so that every replica refuses them."""

import sqlalchemy as sa

from armlane.storage.sql.bulk_insert import insert_rows
from armlane.storage.sql.database import Database
from armlane.storage.sql.schema import revoked_sessions


class SessionRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def revoke_session(self, session_id: str, *, now: float, expires_at: float) -> None:
        """Keep the revocation until `expires_at`, and delete those that have expired by `now`."""
        with self._database.begin_write() as connection:
            connection.execute(revoked_sessions.delete().where(revoked_sessions.c.expires_at < now))
            insert_rows(connection, revoked_sessions, [(session_id, expires_at)])

    def is_revoked(self, session_id: str) -> bool:
        query = sa.select(sa.exists().where(revoked_sessions.c.session_id == session_id))
        with self._database.connect() as connection:
            return bool(connection.scalar(query))
