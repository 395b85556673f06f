"""Resolves the id of a merged visitor to the id of their user."""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from armlane.data.events import Event
from armlane.data.impressions import Impression
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import batch_parameters

_SELECT_ALIASES = sa.select(schema.user_aliases.c.alias_id, schema.user_aliases.c.user_id).where(
    schema.user_aliases.c.alias_id.in_(sa.bindparam("alias_ids", expanding=True))
)


def find_alias_targets(connection: sa.Connection, user_ids: Iterable[str]) -> dict[str, str]:
    """Return, for those of `user_ids` that were merged, the user that they were merged into."""
    return {
        alias_id: user_id
        for batch in batch_parameters(set(user_ids))
        for alias_id, user_id in connection.execute(_SELECT_ALIASES, {"alias_ids": batch})
    }


def resolve_aliases[Record: (Impression, Event)](
    connection: sa.Connection, records: Sequence[Record]
) -> Sequence[Record]:
    """Return `records`, with each merged `user_id` replaced by the user that it was merged into."""
    targets = find_alias_targets(connection, (record.user_id for record in records))
    return replace_user_ids(records, targets)


def replace_user_ids[Record: (Impression, Event)](
    records: Sequence[Record], targets: Mapping[str, str]
) -> Sequence[Record]:
    if not targets:
        return records
    return [
        record._replace(user_id=targets.get(record.user_id, record.user_id)) for record in records
    ]
