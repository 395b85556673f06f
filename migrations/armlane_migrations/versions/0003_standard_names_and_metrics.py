"""Use standard names, store reward metrics as rows, and record each impression's sources."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

EPOCHS_PER_BATCH = 100

RENAMED_TABLES = {
    "served": "impressions",
    "imported": "imported_interactions",
    "counts": "arm_counts",
}
RENAMED_COLUMNS = {
    "feedback": {"seq": "log_sequence", "served_id": "impression_id", "credited": "is_credited"},
    "erasures": {"seq": "log_sequence", "fingerprint": "user_hash"},
    "items": {"seq": "log_sequence", "hidden": "is_hidden", "deleted": "is_deleted"},
    "impressions": {
        "fallback": "is_fallback",
        "items": "item_ids",
        "hit": "is_hit",
        "anchor": "anchor_item_id",
    },
    "exposures": {"deal": "assignment_period"},
    "arm_counts": {
        "served": "impression_count",
        "hits": "hit_count",
        "fallbacks": "fallback_count",
    },
    "epochs": {"epoch": "number", "plans": "record"},
}

type JsonObject = dict[str, Any]


def upgrade() -> None:
    _rename_tables_and_columns()
    op.add_column(
        "impressions", sa.Column("source_runs", sa.Text, nullable=False, server_default="[]")
    )
    _extract_user_metrics()
    _extract_arm_metrics()
    _convert_epochs()


def _rename_tables_and_columns() -> None:
    op.drop_index("ix_items_seq", "items")
    for old_name, new_name in RENAMED_TABLES.items():
        op.rename_table(old_name, new_name)
        if op.get_context().dialect.name == "postgresql":
            op.execute(f"ALTER INDEX IF EXISTS {old_name}_pkey RENAME TO {new_name}_pkey")
    for table, new_names in RENAMED_COLUMNS.items():
        for old_name, new_name in new_names.items():
            op.alter_column(table, old_name, new_column_name=new_name)
    op.create_index("ix_items_log_sequence", "items", ["log_sequence"])


def _extract_user_metrics() -> None:
    op.create_table(
        "user_metrics",
        sa.Column("assignment_period", sa.Integer, primary_key=True),
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("placement", sa.Text, primary_key=True),
        sa.Column("segment", sa.Text, primary_key=True),
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("total", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    insert = "INSERT INTO user_metrics SELECT assignment_period, user_id, placement, segment"
    op.execute(f"{insert}, 'hit', 1 FROM exposures WHERE hit")
    op.execute(f"{insert}, 'value', value FROM exposures WHERE value > 0")
    for column in ("hit", "value"):
        op.drop_column("exposures", column)


def _extract_arm_metrics() -> None:
    op.create_table(
        "arm_metrics",
        sa.Column("placement", sa.Text, primary_key=True),
        sa.Column("epoch", sa.Integer, primary_key=True),
        sa.Column("segment", sa.Text, primary_key=True),
        sa.Column("arm", sa.Text, primary_key=True),
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.Column("sum", sa.Double, nullable=False),
        sa.Column("sum_squares", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    insert = "INSERT INTO arm_metrics SELECT placement, epoch, segment, arm"
    # A user's hit reward is 0 or 1, so its sum is also its sum of squares.
    op.execute(f"{insert}, 'hit', users, users_hit, users_hit FROM arm_counts WHERE users > 0")
    op.execute(f"{insert}, 'value', users, value, value_squares FROM arm_counts WHERE users > 0")
    for column in ("users", "users_hit", "value", "value_squares"):
        op.drop_column("arm_counts", column)


def _convert_epochs() -> None:
    """Rewrite the epochs in batches, so that memory use does not depend on their number."""
    connection = op.get_bind()
    select_batch = sa.text(
        "SELECT number, record FROM epochs WHERE number > :after ORDER BY number LIMIT :limit"
    ).bindparams(limit=EPOCHS_PER_BATCH)
    update_record = sa.text("UPDATE epochs SET record = :record WHERE number = :number")
    last_number = 0
    while batch := connection.execute(select_batch, {"after": last_number}).all():
        updates = [{"number": row.number, "record": _convert_epoch(row.record)} for row in batch]
        connection.execute(update_record, updates)
        last_number = batch[-1].number


def _convert_epoch(epoch_json: str) -> str:
    epoch = json.loads(epoch_json)
    checkpoint = epoch["basis"]
    record = {
        "number": epoch["number"],
        "started_at": epoch["started_at"],
        "trained_at": epoch["trained_at"],
        "trigger": epoch["trigger"],
        "note": epoch["note"],
        "settled_epoch": epoch["settled"],
        "checkpoint": {
            "snapshot_version": checkpoint["snapshot"],
            "item_bandit_version": checkpoint["item_bandits"],
            "log_sequence": checkpoint["position"],
            "last_import_id": checkpoint["imports"],
            "impressions_until": checkpoint["shown_until"],
        },
        "plans": {placement: _convert_plan(plan) for placement, plan in epoch["plans"].items()},
    }
    return json.dumps(record, separators=(",", ":"))


def _convert_plan(plan: JsonObject) -> JsonObject:
    return {
        "config": {
            "placement": plan["placement"],
            "is_similar": plan["similar"],
            "lifecycle": plan["lifecycle"],
            "arm_overrides": plan["roster"],
            "arm_specs": plan["recipes"],
            "pinned_arm": plan["pinned"],
            "experiment": plan["experiment"],
            "holdout": plan["holdout"],
            "segment_by": plan["configured_segments"],
            "fallback_kind": plan["fill"],
            "new_item_share": plan["new_item_share"],
            "seed": plan["seed"],
            "configured_lifecycle": plan["configured"],
            "configured_arm_specs": plan["configured_arms"],
        },
        "allocation": {
            "epoch": plan["epoch"],
            "shares": plan["shares"],
            # Plans that were published under revision 0001 lack these two fields.
            "segment_by": plan.get("segment_by", []),
            "segment_shares": plan.get("segments", {}),
            "incumbent": plan["incumbent"],
            "incumbent_since": plan["incumbent_since"],
            "reason": plan["reason"],
        },
        "models": plan["models"],
        # These artifacts predate separate member models. The worker refits all of them.
        "member_models": {},
        "failures": plan["failures"],
    }
