"""Store the rules of placements."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "rule_changes",
        sa.Column("log_sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("placement", sa.Text, nullable=False),
        sa.Column("rules", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("changed_at", sa.Double, nullable=False),
    )
