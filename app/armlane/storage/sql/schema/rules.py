"""The stored rules of placements."""

import sqlalchemy as sa

from armlane.storage.sql.schema.base import define_key, define_required, metadata

# Rows are only appended. A placement's latest row holds its current rules.
rule_changes = sa.Table(
    "rule_changes",
    metadata,
    define_key("log_sequence", sa.BigInteger),
    define_required("placement", sa.Text),
    define_required("rules", sa.Text),  # a JSON array
    sa.Column("reason", sa.Text),
    define_required("changed_at", sa.Double),
)
