"""Add order fields to feedback, widen its duplicate key, and record merges and erasures."""

from hashlib import sha256

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

COPIED_COLUMNS = (
    "log_sequence, event_id, user_id, item_id, type, value, grade, occurred_at, "
    "recommendation_id, impression_id, is_credited"
)
POSTGRESQL_SUBJECT_HASH = r"""
    CAST(CAST('x' || left(encode(sha256(
        convert_to(user_id, 'UTF8') || decode('00', 'hex') ||
        convert_to(item_id, 'UTF8') || decode('00', 'hex') || convert_to(type, 'UTF8')
    ), 'hex'), 16) AS bit(64)) AS bigint)
"""


def upgrade() -> None:
    _rebuild_feedback()
    op.create_index("ix_impressions_user", "impressions", ["user_id", "id"])
    op.create_table(
        "user_aliases",
        sa.Column("alias_id", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "assignment_ids",
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("assignment_id", sa.Text, nullable=False, index=True),
        sa.Column("log_sequence", sa.BigInteger, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tombstones",
        sa.Column("user_hash", sa.Text, primary_key=True),
        sa.Column("erased_at", sa.Double, nullable=False),
        sa.Column("needs_vacuum", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )


def _rebuild_feedback() -> None:
    """SQLite cannot drop the unique constraint on `event_id` in place."""
    op.create_table(
        "new_feedback",
        sa.Column(
            "log_sequence",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("event_id", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("item_id", sa.Text, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("grade", sa.Double, nullable=False),
        sa.Column("occurred_at", sa.Double, nullable=False),
        sa.Column("recommendation_id", sa.Text),
        sa.Column("impression_id", sa.Text),
        sa.Column("quantity", sa.Double),
        sa.Column("order_id", sa.Text),
        sa.Column("subject_hash", sa.BigInteger, nullable=False),
        sa.Column("is_credited", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.execute(
        f"INSERT INTO new_feedback ({COPIED_COLUMNS}, subject_hash) "
        f"SELECT {COPIED_COLUMNS}, {_prepare_subject_hash()} FROM feedback"
    )
    op.drop_table("feedback")
    op.rename_table("new_feedback", "feedback")
    if op.get_context().dialect.name == "postgresql":
        op.execute("ALTER INDEX new_feedback_pkey RENAME TO feedback_pkey")
    op.create_index("ix_feedback_event", "feedback", ["event_id", "subject_hash"], unique=True)
    op.create_index("ix_feedback_user", "feedback", ["user_id", "occurred_at"])


def _prepare_subject_hash() -> str:
    """Return the SQL expression of `subject_hash`, after defining any function that it needs."""
    if op.get_context().dialect.name == "postgresql":
        return POSTGRESQL_SUBJECT_HASH
    op.get_bind().connection.create_function("hash_subject", 3, _hash_subject)
    return "hash_subject(user_id, item_id, type)"


def _hash_subject(*fields: str) -> int:
    return int.from_bytes(sha256("\0".join(fields).encode()).digest()[:8], signed=True)
