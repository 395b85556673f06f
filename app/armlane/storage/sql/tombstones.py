"""The times at which users were erased, so that their earlier records cannot be stored again."""

from collections.abc import Iterable

import sqlalchemy as sa

from armlane.data.id_index import hash_ids
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import batch_parameters, upsert_rows

_tombstones = schema.tombstones.c

_SELECT_ANY_TOMBSTONE = sa.select(_tombstones.user_hash).limit(1)
_SELECT_TOMBSTONES = sa.select(_tombstones.user_hash, _tombstones.erased_at).where(
    _tombstones.user_hash.in_(sa.bindparam("user_hashes", expanding=True))
)


def hash_user_id(user_id: str) -> str:
    """Return the hash in hexadecimal, as SQL stores it."""
    return f"{hash_ids([user_id]).item():x}"


def write_tombstone(connection: sa.Connection, user_id: str, erased_at: float) -> None:
    needs_vacuum = False
    upsert_rows(connection, schema.tombstones, [(hash_user_id(user_id), erased_at, needs_vacuum)])


def find_erasure_times(connection: sa.Connection, user_ids: Iterable[str]) -> dict[str, float]:
    """Return the Unix time of the last erasure, for those of `user_ids` that were erased."""
    if connection.scalar(_SELECT_ANY_TOMBSTONE) is None:
        return {}
    user_id_by_hash = {hash_user_id(user_id): user_id for user_id in set(user_ids)}
    return {
        user_id_by_hash[user_hash]: erased_at
        for batch in batch_parameters(user_id_by_hash)
        for user_hash, erased_at in connection.execute(_SELECT_TOMBSTONES, {"user_hashes": batch})
    }
