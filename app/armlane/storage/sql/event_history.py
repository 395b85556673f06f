"""The imported events of one user, stored as a JSON object with an array for each field."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from armlane.common.array_types import HashArray
from armlane.data.event_batch import EventBatch
from armlane.data.event_columns import EventColumns
from armlane.data.events import Event, EventType
from armlane.data.id_index import IdIndex, hash_ids

REQUIRED_FIELDS = ("item_id", "occurred_at", "type", "grade")
OPTIONAL_FIELDS = ("value", "quantity", "order_id", "event_id")
"""A history omits one of these if it is null for all its events."""
DERIVED_ID_PREFIX = "import-"

_KEY_FIELDS = ("item_id", "occurred_at", "type", "value", "order_id")
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

type History = dict[str, list[Any]]
type EventKey = tuple[Any, ...]


class PackedHistory(NamedTuple):
    user_id: str
    event_count: int
    events: str

    @classmethod
    def from_history(cls, user_id: str, history: History) -> Self:
        events = orjson.dumps(history).decode()
        return cls(user_id=user_id, event_count=len(history["type"]), events=events)


def filter_history(history: History, is_kept: Sequence[bool]) -> History:
    return {field: list(compress(values, is_kept)) for field, values in history.items()}


def merge_histories(documents: Sequence[str]) -> History:
    """Combine one user's histories, oldest first. A later copy of an event replaces an earlier."""
    # A nightly export repeats most histories exactly.
    if documents.count(documents[0]) == len(documents):
        only_history: History = orjson.loads(documents[0])
        return only_history
    fields = REQUIRED_FIELDS + OPTIONAL_FIELDS
    events: dict[EventKey, tuple[Any, ...]] = {}
    for history in map(orjson.loads, documents):
        events.update(zip(_list_keys(history), _zip_fields(history, fields), strict=True))
    # Training takes the last of simultaneous events: a refund, or the highest rating.
    ordered_events = sorted(events.values(), key=lambda event: event[: len(REQUIRED_FIELDS)])
    return dict(zip(fields, map(list, zip(*ordered_events, strict=True)), strict=True))


def drop_middle_copies(histories: Sequence[History]) -> list[History]:
    """Keep only the first and the last copy of each event, either of which survives an undo."""
    keys = [_list_keys(history) for history in histories]
    indices = range(len(histories))
    first_index = {key: index for index in reversed(indices) for key in keys[index]}
    last_index = {key: index for index in indices for key in keys[index]}
    return [
        filter_history(history, [index in (first_index[k], last_index[k]) for k in keys[index]])
        for index, history in enumerate(histories)
    ]


@dataclass(frozen=True)
class HistoryBatch:
    """The merged histories of several users."""

    user_ids: list[str]
    histories: list[History]

    def has_field(self, field: str) -> bool:
        return any(map(dict.__contains__, self.histories, repeat(field)))

    def get_column(self, field: str) -> list[Any]:
        try:
            return list(chain.from_iterable(map(itemgetter(field), self.histories)))
        except KeyError:
            return [value for history in self.histories for value in _get_field(history, field)]

    def to_event_batch(self) -> EventBatch:
        items = IdIndex()
        item_indices = items.encode(self.get_column("item_id"))
        event_counts = np.fromiter(map(len, map(itemgetter("type"), self.histories)), int)
        events = EventColumns(
            user_indices=np.arange(len(self.user_ids), dtype=np.int32).repeat(event_counts),
            item_indices=item_indices,
            event_types=np.frombuffer(bytearray(self.get_column("type")), np.uint8),
            grades=np.fromiter(self.get_column("grade"), np.float32, len(item_indices)),
            is_attributed=np.zeros(len(item_indices), bool),
            timestamps=np.fromiter(self.get_column("occurred_at"), np.float64, len(item_indices)),
        )
        return EventBatch(user_ids=self.user_ids, item_ids=items.ids, events=events)

    def to_events(self) -> Iterator[Event]:
        batch = self.to_event_batch()
        columns = map(self.get_column, REQUIRED_FIELDS + OPTIONAL_FIELDS)
        rows = zip(batch.events.user_indices, hash_events(batch).tolist(), *columns, strict=True)
        for user_index, event_hash, *fields in rows:
            item_id, occurred_at, event_type, grade, value, quantity, order_id, event_id = fields
            yield Event(
                event_id=event_id or f"{DERIVED_ID_PREFIX}{event_hash}",
                user_id=self.user_ids[user_index],
                item_id=item_id,
                type=EventType(event_type).name.lower(),
                value=value,
                grade=grade,
                occurred_at=occurred_at,
                recommendation_id=None,
                quantity=quantity,
                order_id=order_id,
            )


def hash_events(batch: EventBatch) -> HashArray:
    """Return a hash of each event's user, item, type and time, plus its number among equal ones.

    Equal events must be adjacent, as they are in a history.
    """
    events = batch.events
    hashes = hash_ids(batch.user_ids)[events.user_indices]
    item_hashes = hash_ids(batch.item_ids)[events.item_indices]
    for field in (events.timestamps.view(np.uint64), events.event_types, item_hashes):
        hashes = (hashes ^ field) * _ODD_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    positions = np.arange(len(hashes), dtype=np.uint64)
    run_starts = np.maximum.accumulate(np.where(hashes != np.roll(hashes, 1), positions, 0))
    hashes += positions - run_starts
    return hashes


def _get_field(history: History, field: str) -> Iterable[Any]:
    return history.get(field) or repeat(None, len(history["type"]))


def _zip_fields(history: History, fields: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(_get_field(history, field) for field in fields), strict=True)


def _list_keys(history: History) -> list[EventKey]:
    """Identify the events across imports. Equal ones, such as repeated purchases, are numbered."""
    counts: Counter[EventKey] = Counter()
    keys = []
    for content in _zip_fields(history, _KEY_FIELDS):
        counts[content] += 1
        keys.append((*content, counts[content]))
    return keys
