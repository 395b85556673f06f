"""Pack each user's imported events into one row, and give imports a status and counts."""

import json
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import batched, groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

CLICK = 0
RATING = 2
ROWS_PER_CHUNK = 200

SELECT_ROWS = """
    SELECT user_id, import_id, item_id, occurred_at, value, hit_threshold
    FROM imported_interactions JOIN imports ON import_id = imports.id
    ORDER BY user_id, import_id, item_id, occurred_at, value
"""
COUNT_ROWS = """
    UPDATE imports
    SET row_count = counts.row_count, user_count = counts.user_count, item_count = counts.item_count
    FROM (
        SELECT import_id, count(*) AS row_count, count(DISTINCT user_id) AS user_count,
            count(DISTINCT item_id) AS item_count
        FROM imported_interactions GROUP BY import_id
    ) AS counts
    WHERE counts.import_id = imports.id
"""


def upgrade() -> None:
    for column in (
        sa.Column("status", sa.Text, nullable=False, server_default="complete"),
        sa.Column("version", sa.Integer, nullable=False, server_default="0"),
        sa.Column("row_count", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("user_count", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("item_count", sa.BigInteger, nullable=False, server_default="0"),
    ):
        op.add_column("imports", column)
    op.execute("UPDATE imports SET version = id")
    op.execute(COUNT_ROWS)

    histories = op.create_table(
        "new_imported_interactions",
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("import_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("origin", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("event_count", sa.Integer, nullable=False),
        sa.Column("events", sa.Text, nullable=False),
    )
    for chunk in batched(_read_histories(), ROWS_PER_CHUNK, strict=False):
        op.get_bind().execute(histories.insert(), chunk)
    op.drop_table("imported_interactions")
    op.rename_table("new_imported_interactions", "imported_interactions")
    if op.get_context().dialect.name == "postgresql":
        op.execute(
            "ALTER INDEX new_imported_interactions_pkey RENAME TO imported_interactions_pkey"
        )
    op.create_index(
        "ix_imported_interactions_import", "imported_interactions", ["import_id", "user_id"]
    )


def _read_histories() -> Iterator[dict[str, Any]]:
    rows = op.get_bind().execute(sa.text(SELECT_ROWS), execution_options={"yield_per": 10_000})
    for (user_id, import_id), group in groupby(rows, key=lambda row: row[:2]):
        user_rows = list(group)
        yield {
            "user_id": user_id,
            "import_id": import_id,
            "origin": 0,
            "event_count": len(user_rows),
            "events": json.dumps(_pack_events(user_rows), separators=(",", ":")),
        }


def _pack_events(rows: Sequence[Any]) -> dict[str, Sequence[Any]]:
    user_ids, _, item_ids, times, values, thresholds = zip(*rows, strict=True)
    contents = zip(user_ids, item_ids, values, times, strict=True)
    events: dict[str, Sequence[Any]] = {
        "item_id": item_ids,
        "occurred_at": times,
        "type": [CLICK] * len(rows),
        "grade": [1.0] * len(rows),
        # Earlier exports gave the events these ids.
        "event_id": [_derive_event_id(content) for content in contents],
    }
    if thresholds[0] is not None:
        events["type"] = [RATING] * len(rows)
        events["grade"] = [value - thresholds[0] + 1 for value in values]
        events["value"] = values
    return events


def _derive_event_id(content: tuple[Any, ...]) -> str:
    return f"import-{blake2b(repr(content).encode(), digest_size=12).hexdigest()}"
