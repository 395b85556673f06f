"""Measures the CPU time that one generated user's history costs, on SQLite.

Usage: python -m loadtest.heavy_user [EVENT_COUNT ...]
"""

import gc
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from armlane.data.attribution_windows import AttributionWindows
from armlane.data.events import HIT_GRADE, Event
from armlane.data.impressions import Impression, make_impression_id
from armlane.serving.attribution import Attributor
from armlane.settings import Settings
from armlane.storage.sql import schema
from armlane.storage.sql.attribution_repository import AttributionRepository
from armlane.storage.sql.bulk_insert import insert_rows
from armlane.storage.sql.database import Database
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.impression_rows import encode_impression
from armlane.storage.sql.user_merge import Merge
from armlane.storage.sql.user_repository import UserRepository

DEFAULT_EVENT_COUNTS = (10_000, 100_000)
EVENTS_PER_IMPRESSION = 10
ITEM_IDS = [f"item-{index}" for index in range(100)]
VISITOR_ID = "heavy-visitor"
USER_ID = "heavy-user"
NOW = 1_700_000_000.0


def generate_impressions(count: int) -> list[Impression]:
    return [
        Impression(
            id=make_impression_id(NOW),
            user_id=VISITOR_ID,
            epoch=1,
            arm="mf",
            is_fallback=False,
            served_at=NOW,
            item_ids=ITEM_IDS,
        )
        for _ in range(count)
    ]


def generate_clicks(count: int) -> list[Event]:
    return [
        Event(
            event_id=f"{index:09}",
            user_id=VISITOR_ID,
            item_id=ITEM_IDS[index % len(ITEM_IDS)],
            type="click",
            value=None,
            grade=HIT_GRADE,
            occurred_at=NOW,
            recommendation_id=None,
        )
        for index in range(count)
    ]


def measure_milliseconds(operation: Callable[[], object]) -> float:
    gc.collect()
    started_at = time.process_time()
    operation()
    return 1000 * (time.process_time() - started_at)


def measure_operations(database: Database, event_count: int) -> dict[str, float]:
    impressions = generate_impressions(event_count // EVENTS_PER_IMPRESSION)
    clicks = generate_clicks(event_count)
    EventRepository(database).append_events(clicks)
    with database.begin_write() as connection:
        insert_rows(connection, schema.impressions, map(encode_impression, impressions))

    attributor = Attributor(AttributionWindows(default_seconds=1800))
    attributor.add_impressions(impressions)
    history = AttributionRepository(database)
    users = UserRepository(database)
    operations: dict[str, Callable[[], object]] = {
        "attribute every click": lambda: attributor.attribute_events(clicks, NOW),
        "search SQL for one event": lambda: history.load_history(clicks[:1], since=0),
        "merge": lambda: users.merge_visitor(Merge(visitor_id=VISITOR_ID, user_id=USER_ID)),
        "erase": lambda: users.erase_users([USER_ID], NOW),
    }
    return {name: measure_milliseconds(operation) for name, operation in operations.items()}


def main() -> None:
    for event_count in list(map(int, sys.argv[1:])) or DEFAULT_EVENT_COUNTS:
        with (
            TemporaryDirectory() as directory,
            closing(Database.open(Settings(data_dir=Path(directory)))) as database,
        ):
            for name, milliseconds in measure_operations(database, event_count).items():
                print(f"{event_count:>9,} events  {name:<25} {milliseconds:>9,.0f} ms")


if __name__ == "__main__":
    main()
