"""Conversion between `Impression` and the rows of the `impressions` table."""

from collections.abc import Iterable

import orjson
import sqlalchemy as sa

from armlane.data.impressions import Impression
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import RowValues, batch_parameters
from armlane.storage.sql.database import Row


def select_impressions(connection: sa.Connection, ids: Iterable[str]) -> list[Impression]:
    """Return those of the impressions that exist."""
    id_column = schema.impressions.c.id
    query = sa.select(schema.impressions).order_by(id_column)
    return [
        decode_impression(row)
        for batch in batch_parameters(ids)
        for row in connection.execute(query.where(id_column.in_(batch)))
    ]


def encode_impression(impression: Impression) -> RowValues:
    return (
        impression.id,
        impression.user_id,
        impression.epoch,
        impression.arm,
        impression.is_fallback,
        impression.served_at,
        orjson.dumps(impression.item_ids).decode(),
        False,  # is_hit
        impression.placement,
        impression.context,
        impression.anchor_item_id,
        orjson.dumps(impression.source_runs).decode(),
    )


def decode_impression(row: Row) -> Impression:
    (
        impression_id,
        user_id,
        epoch,
        arm,
        is_fallback,
        served_at,
        item_ids_json,
        _is_hit,
        placement,
        context,
        anchor_item_id,
        source_runs_json,
    ) = row
    return Impression(
        id=impression_id,
        user_id=user_id,
        epoch=epoch,
        arm=arm,
        is_fallback=is_fallback,
        served_at=served_at,
        item_ids=orjson.loads(item_ids_json),
        placement=placement,
        context=context,
        anchor_item_id=anchor_item_id,
        source_runs=[(source, length) for source, length in orjson.loads(source_runs_json)],
    )
