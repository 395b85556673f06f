"""What the API processes record about the service itself."""

import sqlalchemy as sa

from armlane.storage.sql.schema.base import define_key, define_required, metadata

# Dashboard sessions that were signed out before their tokens expired.
revoked_sessions = sa.Table(
    "revoked_sessions",
    metadata,
    define_key("session_id", sa.Text),
    define_required("expires_at", sa.Double),
)

size_samples = sa.Table(
    "size_samples",
    metadata,
    define_key("interval_number", sa.Integer),
    define_required("sampled_at", sa.Double),
    define_required("size_bytes", sa.BigInteger),
)
