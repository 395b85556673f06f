"""The tables at the latest revision. Timestamps are Unix seconds."""

from armlane.storage.sql.schema.base import counters, metadata
from armlane.storage.sql.schema.catalogue import items
from armlane.storage.sql.schema.events import (
    assignment_ids,
    erasures,
    feedback,
    tombstones,
    user_aliases,
)
from armlane.storage.sql.schema.experimentation import (
    arm_counts,
    arm_metrics,
    arm_totals,
    count_blocks,
    epochs,
    experiments,
    exposures,
    impressions,
    user_metrics,
)
from armlane.storage.sql.schema.history import imported_interactions, imports
from armlane.storage.sql.schema.rules import rule_changes
from armlane.storage.sql.schema.service import revoked_sessions, size_samples

__all__ = [
    "arm_counts",
    "arm_metrics",
    "arm_totals",
    "assignment_ids",
    "count_blocks",
    "counters",
    "epochs",
    "erasures",
    "experiments",
    "exposures",
    "feedback",
    "imported_interactions",
    "imports",
    "impressions",
    "items",
    "metadata",
    "revoked_sessions",
    "rule_changes",
    "size_samples",
    "tombstones",
    "user_aliases",
    "user_metrics",
]
