"""Create the initial tables and counters."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_counters()
    _create_log_tables()
    _create_import_tables()
    _create_experiment_tables()


def _create_counters() -> None:
    counters = op.create_table(
        "counters",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.BigInteger, nullable=False),
    )
    initial_values = {"installation": secrets.randbits(48), "log": 0, "credited": 0, "imports": 0}
    rows = [{"name": name, "value": value} for name, value in initial_values.items()]
    op.bulk_insert(counters, rows)


def _create_log_tables() -> None:
    op.create_table(
        "feedback",
        sa.Column(
            "seq",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("event_id", sa.Text, nullable=False, unique=True),
        sa.Column("user_id", sa.Text, nullable=False, index=True),
        sa.Column("item_id", sa.Text, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("grade", sa.Double, nullable=False),
        sa.Column("occurred_at", sa.Double, nullable=False),
        sa.Column("recommendation_id", sa.Text),
        sa.Column("served_id", sa.Text),
        sa.Column("credited", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "erasures",
        sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
    )
    op.create_table(
        "items",
        sa.Column("item_id", sa.Text, primary_key=True),
        sa.Column("title", sa.Text),
        sa.Column("categories", sa.Text, nullable=False),
        sa.Column("properties", sa.Text, nullable=False),
        sa.Column("hidden", sa.Boolean, nullable=False),
        sa.Column("expires_at", sa.Double),
        sa.Column("deleted", sa.Boolean, nullable=False),
        sa.Column("seq", sa.BigInteger, nullable=False, index=True),
    )


def _create_import_tables() -> None:
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("hit_threshold", sa.Double),
        sa.Column("imported_at", sa.Double, nullable=False),
    )
    op.create_table(
        "imported",
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("item_id", sa.Text, primary_key=True),
        sa.Column("occurred_at", sa.Double, primary_key=True),
        sa.Column("value", sa.Double, primary_key=True),
        sa.Column("import_id", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )


def _create_experiment_tables() -> None:
    op.create_table(
        "served",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("arm", sa.Text, nullable=False),
        sa.Column("fallback", sa.Boolean, nullable=False),
        sa.Column("served_at", sa.Double, nullable=False),
        sa.Column("items", sa.Text, nullable=False),
        sa.Column("hit", sa.Boolean, nullable=False, server_default=sa.false()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "exposures",
        sa.Column("deal", sa.Integer, primary_key=True),
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("arm", sa.Text, nullable=False),
        sa.Column("hit", sa.Boolean, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "counts",
        sa.Column("epoch", sa.Integer, primary_key=True),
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
    op.create_table(
        "epochs",
        sa.Column("epoch", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("experiment", sa.Integer, nullable=False, index=True),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
    )
