"""Epochs, impressions, and the statistics of each arm."""

import sqlalchemy as sa

from armlane.storage.sql.schema.base import define_key, define_required, metadata

impressions = sa.Table(
    "impressions",
    metadata,
    define_key("id", sa.Text),  # starts with the timestamp, so the key also indexes time
    define_required("user_id", sa.Text),
    define_required("epoch", sa.Integer),
    define_required("arm", sa.Text),
    define_required("is_fallback", sa.Boolean),
    define_required("served_at", sa.Double),
    define_required("item_ids", sa.Text),  # a JSON array
    define_required("is_hit", sa.Boolean, server_default=sa.false()),
    define_required("placement", sa.Text, server_default="default"),
    define_required("context", sa.Text, server_default=""),
    sa.Column("anchor_item_id", sa.Text),  # null unless the request was for similar items
    define_required("source_runs", sa.Text, server_default="[]"),  # JSON [source, length] pairs
    sqlite_with_rowid=False,
)

# One row for each unit of randomisation: a user in one assignment period and segment.
exposures = sa.Table(
    "exposures",
    metadata,
    define_key("assignment_period", sa.Integer),  # its first epoch, negated for a holdout
    define_key("user_id", sa.Text),
    define_key("placement", sa.Text),
    define_key("segment", sa.Text),
    define_required("epoch", sa.Integer),  # of the user's first impression in the period
    define_required("arm", sa.Text),
    sa.Column("exposed_at", sa.Double),  # of that impression; without it, no purchase counts
    sa.Index("ix_exposures_user_id", "user_id", "epoch"),
    sqlite_with_rowid=False,
)

# The total score of an exposure's events under each reward metric. A missing row means 0.
user_metrics = sa.Table(
    "user_metrics",
    metadata,
    define_key("assignment_period", sa.Integer),
    define_key("user_id", sa.Text),
    define_key("placement", sa.Text),
    define_key("segment", sa.Text),
    define_key("metric", sa.Text),
    define_required("total", sa.Double),
    sqlite_with_rowid=False,
)

arm_counts = sa.Table(
    "arm_counts",
    metadata,
    define_key("placement", sa.Text),
    define_key("epoch", sa.Integer),
    define_key("segment", sa.Text),
    define_key("arm", sa.Text),
    define_required("share", sa.Double),
    define_required("impression_count", sa.BigInteger),
    define_required("hit_count", sa.BigInteger),
    define_required("fallback_count", sa.BigInteger),
)

# Sufficient statistics of the users' rewards. A missing row means that there were no users.
arm_metrics = sa.Table(
    "arm_metrics",
    metadata,
    define_key("placement", sa.Text),
    define_key("epoch", sa.Integer),
    define_key("segment", sa.Text),
    define_key("arm", sa.Text),
    define_key("metric", sa.Text),
    define_required("count", sa.BigInteger),
    define_required("sum", sa.Double),
    define_required("sum_squares", sa.Double),
    sqlite_with_rowid=False,
)

# The running sums of `arm_counts` over all epochs and segments.
arm_totals = sa.Table(
    "arm_totals",
    metadata,
    define_key("placement", sa.Text),
    define_key("arm", sa.Text),
    define_required("impression_count", sa.BigInteger),
    define_required("hit_count", sa.BigInteger),
    define_required("fallback_count", sa.BigInteger),
)

# A cache of sums of `arm_counts` and `arm_metrics`. A write to an epoch deletes its blocks.
count_blocks = sa.Table(
    "count_blocks",
    metadata,
    define_key("placement", sa.Text),
    define_key("last_epoch", sa.Integer),
    define_key("first_epoch", sa.Integer),
    define_required("summary", sa.Text),  # its small `CountSummary` for reports, as JSON
    define_required("record", sa.Text),  # a `CountBlock`, as JSON
)

epochs = sa.Table(
    "epochs",
    metadata,
    define_key("number", sa.Integer),
    define_required("started_at", sa.Double),
    define_required("record", sa.Text),  # an `EpochRecord`, as JSON
    # How many epochs up to this one count towards a follow-up.
    define_required("follow_up_index", sa.Integer, server_default="0"),
    sa.Index("ix_epochs_started_at", "started_at", "number"),
    sa.Index("ix_epochs_follow_up_index", "follow_up_index", "number"),
)

experiments = sa.Table(
    "experiments",
    metadata,
    define_key("placement", sa.Text),
    define_key("number", sa.Integer),
    define_required("last_epoch", sa.Integer),
)
