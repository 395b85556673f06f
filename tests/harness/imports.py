"""Stores imports without reading a file."""

from itertools import groupby
from operator import attrgetter

from armlane.data.events import EVENT_TYPE_BY_NAME, compute_grade
from armlane.storage.sql.event_history import PackedHistory
from armlane.storage.sql.import_writer import ImportCounts, ImportWriter


def pack_rows(rows, hit_threshold):
    """Yield the histories of `ImportedInteraction`s: ratings or, without a threshold, clicks."""
    event_type = "click" if hit_threshold is None else "rating"
    for user_id, group in groupby(sorted(set(rows)), key=attrgetter("user_id")):
        _, item_ids, times, values = map(list, zip(*group, strict=True))
        history = {
            "item_id": item_ids,
            "occurred_at": times,
            "type": [EVENT_TYPE_BY_NAME[event_type].value] * len(values),
            "grade": [compute_grade(event_type, value, hit_threshold) for value in values],
        }
        if hit_threshold is not None:
            history["value"] = values
        yield PackedHistory.from_history(user_id, history)


def import_rows(database, rows, hit_threshold=None):
    counts = ImportCounts(
        row_count=len(rows),
        user_count=len({row.user_id for row in rows}),
        item_count=len({row.item_id for row in rows}),
    )
    histories = pack_rows(rows, hit_threshold)
    return ImportWriter(database).store_import("rows.csv", histories, hit_threshold, lambda: counts)
