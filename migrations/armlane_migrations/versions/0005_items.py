"""Add publication times, whole catalogues, revoked sessions and samples of the database's size."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("items", sa.Column("published_at", sa.Double))
    op.add_column(
        "items",
        sa.Column("is_from_whole_catalogue", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "revoked_sessions",
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "size_samples",
        sa.Column("interval_number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("sampled_at", sa.Double, nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
    )
