"""Generated traffic, with a log of everything that the service acknowledged."""

import asyncio
import random
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import count
from threading import Event, Thread
from typing import NamedTuple

import orjson

from loadtest.caller import HttpConnection
from tests.harness.waiting import wait_until

CONNECTION_COUNT = 16
EVENTS_PER_REQUEST = 8
ITEM_COUNT = 160
RESEND_PROBABILITY = 0.05
"""Of acknowledged feedback, as when its response is lost."""
RECOMMEND_BACKOFF_SECONDS = 0.05
FEEDBACK_BACKOFF_SECONDS = 0.2
STOP_TIMEOUT_SECONDS = 60


class Assignment(NamedTuple):
    epoch: int
    arm: str


@dataclass
class TrafficLog:
    event_ids: set[str] = field(default_factory=set)
    accepted_count: int = 0
    """The sum of `accepted` over all receipts."""
    assignments: dict[str, Assignment] = field(default_factory=dict)
    """By impression id."""
    attributed_impression_ids: set[str] = field(default_factory=set)
    erased_impressions: list[dict[str, object]] = field(default_factory=list)
    """Erasure deletes their rows, and keeps them in the counts."""
    response_counts: Counter[tuple[str, int]] = field(default_factory=Counter)
    """By path and status."""

    def get_answered_fraction(self, path):
        counts = self.response_counts
        request_count = sum(counts[path, status] for status in self.get_statuses())
        return counts[path, 200] / request_count

    def get_statuses(self):
        return {status for _, status in self.response_counts}


class TrafficGenerator:
    """Sends visits from a thread while it is entered. A visit requests two lists and clicks one."""

    def __init__(self, port, user_count=20_000, visit_interval_seconds=0.0):
        self.traffic_log = TrafficLog()
        self._port = port
        self._user_count = user_count
        self._visit_interval_seconds = visit_interval_seconds
        self._event_numbers = count()
        self._stop_requested = Event()
        self._may_send = Event()
        self._may_send.set()
        self._paused_connection_count = 0
        self._thread = Thread(target=lambda: asyncio.run(self._run_connections()), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop_requested.set()
        self._thread.join(STOP_TIMEOUT_SECONDS)

    @contextmanager
    def pause(self):
        """Enter the block once every visit has ended, and start no other until it exits."""
        self._may_send.clear()
        try:
            wait_until(
                lambda: self._paused_connection_count == CONNECTION_COUNT, STOP_TIMEOUT_SECONDS
            )
            yield
        finally:
            self._may_send.set()
            wait_until(lambda: self._paused_connection_count == 0)

    def wait_for_events(self, event_count):
        target_count = len(self.traffic_log.event_ids) + event_count
        wait_until(lambda: len(self.traffic_log.event_ids) >= target_count, timeout=120)

    async def _run_connections(self):
        async with asyncio.TaskGroup() as tasks:
            for seed in range(CONNECTION_COUNT):
                tasks.create_task(self._run_connection(random.Random(seed)))

    async def _run_connection(self, rng):
        with closing(HttpConnection(self._port)) as connection:
            while not self._stop_requested.is_set():
                await asyncio.sleep(self._visit_interval_seconds)
                await self._wait_while_paused()
                await self._send_visit(connection, rng)

    async def _wait_while_paused(self):
        if self._may_send.is_set():
            return
        self._paused_connection_count += 1
        await asyncio.to_thread(self._may_send.wait)
        self._paused_connection_count -= 1

    async def _send_visit(self, connection, rng):
        request = {"user_id": f"u{rng.randrange(self._user_count)}", "repeats": True}
        similar_request = request | {"item_id": f"i{rng.randrange(ITEM_COUNT)}"}
        recommendations = [
            await self._request_recommendation(connection, "/recommend", request),
            await self._request_recommendation(connection, "/similar", similar_request),
        ]
        recommendation = rng.choice(recommendations)
        if recommendation and recommendation["items"]:
            clicks = self._make_clicks(recommendation, rng)
            await self._send_feedback(connection, clicks)
            if rng.random() < RESEND_PROBABILITY:
                await self._send_feedback(connection, clicks)

    async def _request_recommendation(self, connection, path, body):
        """Return None if the request fails."""
        recommendation = await self._post(connection, path, body)
        if recommendation is None:
            await asyncio.sleep(RECOMMEND_BACKOFF_SECONDS)
            return None
        assignment = Assignment(epoch=recommendation["epoch"], arm=recommendation["arm"])
        self.traffic_log.assignments[recommendation["recommendation_id"]] = assignment
        return recommendation

    def _make_clicks(self, recommendation, rng):
        """Return several events on one impression, which must still count as one hit."""
        click = {
            "user_id": recommendation["user_id"],
            "recommendation_id": recommendation["recommendation_id"],
            "item_id": rng.choice(recommendation["items"])["item_id"],
        }
        event_ids = [f"e{next(self._event_numbers)}" for _ in range(EVENTS_PER_REQUEST)]
        return [click | {"event_id": event_id} for event_id in event_ids]

    async def _send_feedback(self, connection, clicks):
        """Retry until `clicks` are acknowledged or the traffic stops."""
        while (receipt := await self._post(connection, "/feedback", clicks)) is None:
            if self._stop_requested.is_set():
                return
            await asyncio.sleep(FEEDBACK_BACKOFF_SECONDS)
        self.traffic_log.event_ids.update(click["event_id"] for click in clicks)
        self.traffic_log.accepted_count += receipt["accepted"]
        if receipt["attributed"]:
            self.traffic_log.attributed_impression_ids.add(clicks[0]["recommendation_id"])

    async def _post(self, connection, path, body):
        """Return the JSON of the response, or None unless its status is 200."""
        response = await connection.post(path, body)
        self.traffic_log.response_counts[path, response.status] += 1
        return orjson.loads(response.body) if response.status == 200 else None
