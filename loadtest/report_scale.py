"""Time the report and the dashboard over 100,000 and 10,000,000 generated impressions.

Run it from the checkout: `.venv/bin/python -m loadtest.report_scale [IMPRESSIONS ...]`
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from armlane.data.events import HIT_GRADE, Event
from armlane.data.impressions import Impression
from armlane.storage.sql.database import Database
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.metric_repository import MetricRepository
from tests.harness.database import open_database
from tests.harness.installation import ADMIN_KEY, Installation, Server

DEFAULT_IMPRESSION_COUNTS = [100_000, 10_000_000]
EPOCH_COUNT = 100
IMPRESSIONS_PER_HIT = 20
REQUEST_COUNT = 21
ITEM_ID = "lamp"


def print_response_times(impression_count: int) -> None:
    with TemporaryDirectory() as directory, Installation(Path(directory)) as installation:
        server = installation.serve("--case", 2, "--traffic-fraction", 1)
        with open_database(installation) as database:
            _write_history(database, server, impression_count)
        server.http.post("/dashboard/sign-in", data={"key": ADMIN_KEY})
        timings = [
            f"{path} {1000 * _measure_median_seconds(server, path):.0f} ms"
            for path in ("/admin/report", "/dashboard/experiments")
        ]
        print(f"{server.get_total('served'):,} impressions:", ", ".join(timings), flush=True)


def _write_history(database: Database, server: Server, impression_count: int) -> None:
    """Write directly to SQL, as the worker does, which is far faster than serving requests."""
    arms = list(server.get_stats()["shares"])
    impressions_per_arm = impression_count // EPOCH_COUNT // len(arms)
    for epoch in range(1, EPOCH_COUNT + 1):
        impressions = _generate_impressions(epoch, arms, impressions_per_arm)
        MetricRepository(database).record_impressions(impressions)
        clicks = [_make_click(impression) for impression in impressions[::IMPRESSIONS_PER_HIT]]
        EventRepository(database).append_events(clicks)
        server.end_epoch(settle=True)


def _generate_impressions(epoch: int, arms: list[str], count_per_arm: int) -> list[Impression]:
    """The leading zeros of the ids date them long ago, so that no snapshot reads them."""
    return [
        Impression(
            id=f"00{epoch:04}{arm_index}{user_number:08}",
            user_id=f"{arm}{user_number}",
            epoch=epoch,
            arm=arm,
            is_fallback=False,
            served_at=0,
            item_ids=[ITEM_ID],
        )
        for arm_index, arm in enumerate(arms)
        for user_number in range(count_per_arm)
    ]


def _make_click(impression: Impression) -> Event:
    return Event(
        event_id=impression.id,
        user_id=impression.user_id,
        item_id=ITEM_ID,
        type="click",
        value=None,
        grade=HIT_GRADE,
        occurred_at=0,
        recommendation_id=impression.id,
        impression_id=impression.id,
    )


def _measure_median_seconds(server: Server, path: str) -> float:
    durations = []
    for _ in range(REQUEST_COUNT):
        started_at = time.perf_counter()
        server.http.get(path).raise_for_status()
        durations.append(time.perf_counter() - started_at)
    return median(durations)


if __name__ == "__main__":
    for count in sys.argv[1:] or DEFAULT_IMPRESSION_COUNTS:
        print_response_times(int(count))
