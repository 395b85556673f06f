"""Reads a database's schema revision, and applies the Alembic migrations."""

from functools import cache

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from armlane.errors import InputError
from armlane.storage.sql.engines import is_sqlite

ADVISORY_LOCK_KEY = int.from_bytes(b"armlane")


def get_latest_revision() -> str:
    return _list_revisions()[0]


def read_revision(connection: sa.Connection) -> str | None:
    """Return the schema revision, or None for a database that has never been migrated."""
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in _list_revisions():
        raise InputError(
            f"The database has schema {revision}, from a newer release of Armlane; "
            f"expected {get_latest_revision()} or earlier"
        )
    return revision


def upgrade_schema(connection: sa.Connection, revision: str) -> None:
    """Migrate to `revision` inside the write transaction of `connection`."""
    if not is_sqlite(connection):
        # Processes that start together migrate one at a time. SQLite has only one writer anyway.
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(ADVISORY_LOCK_KEY)))
    command.upgrade(_create_alembic_config(connection), revision)


@cache
def _list_revisions() -> list[str]:
    """Return the revisions that this release knows, newest first."""
    scripts = ScriptDirectory.from_config(_create_alembic_config())
    return [script.revision for script in scripts.walk_revisions()]


def _create_alembic_config(connection: sa.Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "armlane_migrations:")
    return config
