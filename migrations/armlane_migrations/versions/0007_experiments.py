"""Keep running sums of the counts, time each exposure, and number the epochs of a follow-up."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("exposures", sa.Column("exposed_at", sa.Double))
    op.create_index("ix_exposures_user_id", "exposures", ["user_id", "epoch"])
    _index_epochs()
    _create_arm_totals()
    op.create_table(
        "count_blocks",
        sa.Column("placement", sa.Text, primary_key=True),
        sa.Column("last_epoch", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("first_epoch", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )


def _index_epochs() -> None:
    op.add_column(
        "epochs", sa.Column("follow_up_index", sa.Integer, nullable=False, server_default="0")
    )
    # The stored rewards were counted with every epoch as part of the follow-up.
    op.execute("UPDATE epochs SET follow_up_index = number")
    op.create_index("ix_epochs_started_at", "epochs", ["started_at", "number"])
    op.create_index("ix_epochs_follow_up_index", "epochs", ["follow_up_index", "number"])


def _create_arm_totals() -> None:
    op.create_table(
        "arm_totals",
        sa.Column("placement", sa.Text, primary_key=True),
        sa.Column("arm", sa.Text, primary_key=True),
        sa.Column("impression_count", sa.BigInteger, nullable=False),
        sa.Column("hit_count", sa.BigInteger, nullable=False),
        sa.Column("fallback_count", sa.BigInteger, nullable=False),
    )
    op.execute(
        "INSERT INTO arm_totals "
        "SELECT placement, arm, SUM(impression_count), SUM(hit_count), SUM(fallback_count) "
        "FROM arm_counts WHERE arm != 'rest' GROUP BY placement, arm"
    )
