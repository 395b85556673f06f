"""Feedback, merges and erasures. With `items`, they form one log that `log_sequence` numbers."""

import sqlalchemy as sa

from armlane.storage.sql.schema.base import define_key, define_required, metadata
from armlane.storage.sql.schema.experimentation import impressions

feedback = sa.Table(
    "feedback",
    metadata,
    # In SQLite, only a key declared as INTEGER is stored as the rowid.
    define_key("log_sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
    define_required("event_id", sa.Text),
    define_required("user_id", sa.Text),
    define_required("item_id", sa.Text),
    define_required("type", sa.Text),
    sa.Column("value", sa.Double),
    define_required("grade", sa.Double),
    define_required("occurred_at", sa.Double),
    sa.Column("recommendation_id", sa.Text),  # as the client sent it
    sa.Column("impression_id", sa.Text),  # the impression that the event was attributed to
    sa.Column("quantity", sa.Double),
    sa.Column("order_id", sa.Text),
    # Of the user, item and type as they were sent. Together, the ids can exceed the size limit of
    # an index entry in PostgreSQL, and a merge changes `user_id`.
    define_required("subject_hash", sa.BigInteger),
    # True for an event that was credited before a merge gave it a new `log_sequence`.
    define_required("is_credited", sa.Boolean, server_default=sa.false()),
    sa.Index("ix_feedback_event", "event_id", "subject_hash", unique=True),
    sa.Index("ix_feedback_user", "user_id", "occurred_at"),
)

# For attribution beyond the impressions in Redis, and for merges and erasures.
sa.Index("ix_impressions_user", impressions.c.user_id, impressions.c.id)

erasures = sa.Table(
    "erasures",
    metadata,
    define_key("log_sequence", sa.BigInteger),
    define_required("user_hash", sa.Text),  # hexadecimal
)

# Unlike the entry in `erasures`, a tombstone is permanent, and a merge creates none.
tombstones = sa.Table(
    "tombstones",
    metadata,
    define_key("user_hash", sa.Text),  # hexadecimal
    define_required("erased_at", sa.Double),
    define_required("needs_vacuum", sa.Boolean),  # whether SQLite's files still have a copy
    sqlite_with_rowid=False,
)

# The ids that were merged into a user. No `user_id` is itself an `alias_id`.
user_aliases = sa.Table(
    "user_aliases",
    metadata,
    define_key("alias_id", sa.Text),
    define_required("user_id", sa.Text, index=True),
    sqlite_with_rowid=False,
)

# A user without a row is assigned by their own id.
assignment_ids = sa.Table(
    "assignment_ids",
    metadata,
    define_key("user_id", sa.Text),
    define_required("assignment_id", sa.Text, index=True),
    define_required("log_sequence", sa.BigInteger, index=True),
    sqlite_with_rowid=False,
)
