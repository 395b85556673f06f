"""Add placements, segments and similar items. Existing rows go to the default placement."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

REBUILT_TABLES = ("epochs", "exposures", "counts")
EPOCHS_PER_BATCH = 100


def upgrade() -> None:
    op.add_column(
        "served", sa.Column("placement", sa.Text, nullable=False, server_default="default")
    )
    op.add_column("served", sa.Column("context", sa.Text, nullable=False, server_default=""))
    op.add_column("served", sa.Column("anchor", sa.Text))

    # SQLite cannot alter a primary key, so these tables are copied and created again.
    for table in REBUILT_TABLES:
        op.execute(f"CREATE TABLE old_{table} AS SELECT * FROM {table}")
        op.drop_table(table)
    _rebuild_exposures()
    _rebuild_counts()
    _rebuild_epochs()
    _create_experiments()
    for table in REBUILT_TABLES:
        op.drop_table(f"old_{table}")


def _rebuild_exposures() -> None:
    op.create_table(
        "exposures",
        sa.Column("deal", sa.Integer, primary_key=True),
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("placement", sa.Text, primary_key=True),
        sa.Column("segment", sa.Text, primary_key=True),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("arm", sa.Text, nullable=False),
        sa.Column("hit", sa.Boolean, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO exposures "
        "SELECT deal, user_id, 'default', '', epoch, arm, hit, value FROM old_exposures"
    )


def _rebuild_counts() -> None:
    op.create_table(
        "counts",
        sa.Column("placement", sa.Text, primary_key=True),
        sa.Column("epoch", sa.Integer, primary_key=True),
        sa.Column("segment", sa.Text, primary_key=True),
        sa.Column("arm", sa.Text, primary_key=True),
        sa.Column("share", sa.Double, nullable=False),
        sa.Column("served", sa.BigInteger, nullable=False),
        sa.Column("hits", sa.BigInteger, nullable=False),
        sa.Column("fallbacks", sa.BigInteger, nullable=False),
        sa.Column("users", sa.BigInteger, nullable=False),
        sa.Column("users_hit", sa.BigInteger, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("value_squares", sa.Double, nullable=False),
    )
    op.execute(
        "INSERT INTO counts SELECT 'default', epoch, '', arm, share, "
        "served, hits, fallbacks, users, users_hit, value, value_squares FROM old_counts"
    )


def _rebuild_epochs() -> None:
    epochs = op.create_table(
        "epochs",
        sa.Column("epoch", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("plans", sa.Text, nullable=False),
    )
    query = sa.text("SELECT epoch, started_at, plan FROM old_epochs")
    result = op.get_bind().execute(query, execution_options={"yield_per": EPOCHS_PER_BATCH})
    for batch in result.partitions(EPOCHS_PER_BATCH):
        rows = [
            {"epoch": epoch, "started_at": started_at, "plans": _convert_plan(plan_json)}
            for epoch, started_at, plan_json in batch
        ]
        op.bulk_insert(epochs, rows)


def _create_experiments() -> None:
    op.create_table(
        "experiments",
        sa.Column("placement", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("last_epoch", sa.Integer, nullable=False),
    )
    op.execute(
        "INSERT INTO experiments "
        "SELECT 'default', experiment, max(epoch) FROM old_epochs GROUP BY experiment"
    )


def _convert_plan(plan_json: str) -> str:
    """Return an epoch whose only plan is the given one, less the fields that placements share."""
    plan: dict[str, Any] = json.loads(plan_json)
    started_at = plan.pop("started_at")
    epoch = {
        "number": plan["epoch"],
        "started_at": started_at,
        "trained_at": started_at,
        "trigger": plan.pop("trigger"),
        "note": plan.pop("note"),
        "settled": plan.pop("settled"),
        "basis": {
            "snapshot": plan.pop("snapshot"),
            "item_bandits": "none",
            "position": plan.pop("position"),
            "imports": plan.pop("imports"),
            "shown_until": plan.pop("shown_until"),
        },
    }
    plan |= {"placement": "default", "similar": False, "configured_segments": []}
    return json.dumps(epoch | {"plans": {"default": plan}})
