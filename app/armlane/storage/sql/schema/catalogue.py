"""The described items."""

import sqlalchemy as sa

from armlane.storage.sql.schema.base import define_key, define_required, metadata

items = sa.Table(
    "items",
    metadata,
    define_key("item_id", sa.Text),
    sa.Column("title", sa.Text),
    define_required("categories", sa.Text),  # a JSON array
    define_required("properties", sa.Text),  # a JSON object
    define_required("is_hidden", sa.Boolean),
    sa.Column("expires_at", sa.Double),
    # A deleted item keeps its row, because its interactions would otherwise make it servable.
    define_required("is_deleted", sa.Boolean),
    define_required("log_sequence", sa.BigInteger, index=True),  # of the latest edit
    sa.Column("published_at", sa.Double),
    define_required("is_from_whole_catalogue", sa.Boolean, server_default=sa.false()),
)
