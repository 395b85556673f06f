"""The history that was imported from files."""

import sqlalchemy as sa

from armlane.storage.sql.schema.base import define_key, define_required, metadata

imports = sa.Table(
    "imports",
    metadata,
    define_key("id", sa.Integer),
    define_required("source", sa.Text),
    sa.Column("hit_threshold", sa.Double),  # null for a file without ratings
    define_required("imported_at", sa.Double),
    define_required("status", sa.Text, server_default="complete"),
    # The value of the import counter when the import's visible events last changed.
    define_required("version", sa.Integer, server_default="0"),
    define_required("row_count", sa.BigInteger, server_default="0"),
    define_required("user_count", sa.BigInteger, server_default="0"),
    define_required("item_count", sa.BigInteger, server_default="0"),
)

# One row holds all of a user's events in one import. They are only ever read and erased by user,
# and a row for each event would make importing, exporting and training several times slower.
imported_interactions = sa.Table(
    "imported_interactions",
    metadata,
    define_key("user_id", sa.Text),
    define_key("import_id", sa.Integer),
    define_key("origin", sa.BigInteger),  # 0, or the hash of an id that was merged into the user
    define_required("event_count", sa.Integer),
    define_required("events", sa.Text),  # see event_history.py
    sa.Index("ix_imported_interactions_import", "import_id", "user_id"),
)
