"""`armlane export`."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import batched, chain
from typing import Literal

import polars as pl

from armlane.data.events import HIT_GRADE, Event
from armlane.importing.csv_format import (
    format_timestamps,
    select_type_names,
    write_header,
    write_rows,
)
from armlane.importing.prefetch import prefetch_items
from armlane.settings import Settings
from armlane.storage.sql.database import Database
from armlane.storage.sql.event_history import DERIVED_ID_PREFIX, HistoryBatch, hash_events
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.import_repository import ImportRepository
from armlane.storage.sql.impression_repository import ImpressionOutcome, ImpressionRepository

RECORDS_PER_FRAME = 20_000

type Columns[Record] = Mapping[str, Callable[[Record], object]]
"""For each heading, the function that gives its value. New columns go last."""

_encode_json = json.JSONEncoder(ensure_ascii=False).encode

FEEDBACK_COLUMNS: Columns[Event] = {
    "event_id": lambda event: event.event_id,
    "user_id": lambda event: event.user_id,
    "item_id": lambda event: event.item_id,
    "type": lambda event: event.type,
    "value": lambda event: event.value,
    "timestamp": lambda event: event.occurred_at,
    "positive": lambda event: int(event.grade >= HIT_GRADE),
    "recommendation_id": lambda event: event.recommendation_id,
    "attributed_to": lambda event: event.impression_id,
    "quantity": lambda event: event.quantity,
    "order_id": lambda event: event.order_id,
}
RECOMMENDATION_COLUMNS: Columns[ImpressionOutcome] = {
    "recommendation_id": lambda outcome: outcome.impression.id,
    "user_id": lambda outcome: outcome.impression.user_id,
    "epoch": lambda outcome: outcome.impression.epoch,
    "arm": lambda outcome: outcome.impression.arm,
    "probability": lambda outcome: outcome.probability,
    "fallback": lambda outcome: int(outcome.impression.is_fallback),
    "hit": lambda outcome: int(outcome.is_hit),
    "timestamp": lambda outcome: outcome.impression.served_at,
    "items": lambda outcome: _encode_json(outcome.impression.item_ids),
    "placement": lambda outcome: outcome.impression.placement,
    "context": lambda outcome: outcome.impression.context,
    "similar_to": lambda outcome: outcome.impression.anchor_item_id,
    "sources": lambda outcome: _encode_json(outcome.impression.get_sources()),
}


def export_records(
    settings: Settings,
    kind: Literal["feedback", "recommendations"],
    *,
    is_verbatim: bool,
    user_id: str | None = None,
) -> None:
    with (
        closing(Database.open_existing(settings)) as database,
        open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as output,
    ):
        if kind == "feedback":
            write_header(FEEDBACK_COLUMNS, output)
            frames = _read_feedback(database, user_id)
        else:
            write_header(RECOMMENDATION_COLUMNS, output)
            outcomes = ImpressionRepository(database).stream_outcomes(user_id=user_id)
            frames = generate_frames(RECOMMENDATION_COLUMNS, outcomes)
        for frame in prefetch_items(frames):
            rows = frame.with_columns(timestamp=format_timestamps(pl.col("timestamp")))
            write_rows(rows, output, is_verbatim=is_verbatim)


def generate_frames[Record](
    columns: Columns[Record], records: Iterable[Record]
) -> Iterator[pl.DataFrame]:
    for batch in batched(records, RECORDS_PER_FRAME, strict=False):
        values = {heading: list(map(get_value, batch)) for heading, get_value in columns.items()}
        yield pl.DataFrame(values, strict=False)


def _read_feedback(database: Database, user_id: str | None) -> Iterator[pl.DataFrame]:
    histories = ImportRepository(database).stream_histories(None if user_id is None else [user_id])
    live_events = EventRepository(database).stream_events(user_id)
    return chain(map(_convert_histories, histories), generate_frames(FEEDBACK_COLUMNS, live_events))


def _convert_histories(histories: HistoryBatch) -> pl.DataFrame:
    """Return the `FEEDBACK_COLUMNS` of imported events, without building an object for each."""

    def select_field(field: str, data_type: type[pl.DataType]) -> pl.Expr:
        if not histories.has_field(field):
            return pl.lit(None, data_type)
        return pl.lit(pl.Series(histories.get_column(field), dtype=data_type))

    batch = histories.to_event_batch()
    events = batch.events
    derived_ids = DERIVED_ID_PREFIX + pl.Series(hash_events(batch)).cast(pl.String)
    return pl.select(
        event_id=pl.coalesce(select_field("event_id", pl.String), derived_ids),
        user_id=pl.Series(batch.user_ids).gather(events.user_indices),
        item_id=pl.Series(batch.item_ids).gather(events.item_indices),
        type=select_type_names(pl.lit(pl.Series(events.event_types))),
        value=select_field("value", pl.Float64),
        timestamp=pl.Series(events.timestamps),
        positive=pl.Series(events.grades >= HIT_GRADE).cast(pl.UInt8),
        recommendation_id=None,
        attributed_to=None,
        quantity=select_field("quantity", pl.Float64),
        order_id=select_field("order_id", pl.String),
    )
