"""Direct access to the stored data of an `Installation`."""

from contextlib import closing

import sqlalchemy as sa

from armlane.data.snapshot import Snapshot
from armlane.settings import Settings
from armlane.storage.artifacts.store import ArtifactStore
from armlane.storage.sql import schema
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from tests.harness.data import ImportedInteraction, make_clustered_ratings
from tests.harness.imports import import_rows

HIT_THRESHOLD = 4


def open_database(installation):
    """Return a context manager that yields the `Database`, and creates it if necessary."""
    settings = Settings(
        data_dir=installation.data_directory,
        database_url=installation.settings.get("database_url"),
    )
    return closing(Database.open(settings))


def import_clustered_ratings(installation):
    """Store the ratings as `armlane import` does, without the cost of starting a command."""
    rows = [
        ImportedInteraction(user_id=user_id, item_id=item_id, occurred_at=0, value=rating)
        for user_id, item_id, rating in make_clustered_ratings()
    ]
    with open_database(installation) as database:
        import_rows(database, rows, HIT_THRESHOLD)


def dump_database(installation):
    """Return the rows of every table, as text."""
    with open_database(installation) as database, database.connect() as connection:
        tables = schema.metadata.tables.values()
        return repr([connection.execute(sa.select(table)).all() for table in tables])


def load_latest_snapshot(installation):
    with open_database(installation) as database:
        epoch = EpochRepository(database).get_latest_epoch()
    artifacts = ArtifactStore(installation.data_directory / "models")
    return artifacts.load(epoch.checkpoint.snapshot_version, Snapshot)
