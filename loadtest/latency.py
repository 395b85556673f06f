"""Latency at a fixed arrival rate, measured from the time at which each request was scheduled.

`.venv/bin/python -m loadtest.latency FILE RATE` serves the file's ratings. It alternates between
periods without training and periods in which epochs end back to back.
"""

import asyncio
import gc
import random
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import uvloop

from armlane.importing.interactions import InteractionFile
from armlane.importing.options import ImportOptions
from loadtest.caller import HttpConnection
from tests.harness.installation import Installation
from tests.harness.servers import RedisServer

PERIOD_SECONDS = 10
WARM_UP_SECONDS = 1
ROUND_COUNT = 5
TRAINING_TIMEOUT_SECONDS = 600
EVENT_LOOP_RESOLUTION_SECONDS = 0.001


class LatencySummary(NamedTuple):
    p50_milliseconds: float
    p99_milliseconds: float


class OpenLoopLoad:
    """Sends each request on schedule, whether or not the earlier ones have completed."""

    def __init__(self, port: int, user_ids: list[str], requests_per_second: float) -> None:
        self._port = port
        self._user_ids = user_ids
        self._requests_per_second = requests_per_second
        self._rng = random.Random(0)
        self._idle_connections: list[HttpConnection] = []

    async def measure_latency(self, seconds: float, *, is_retraining: bool) -> LatencySummary:
        started_at = time.perf_counter()
        schedule = started_at + np.arange(0, seconds, 1 / self._requests_per_second)
        latencies: list[float] = []
        async with asyncio.TaskGroup() as tasks:
            if is_retraining:
                tasks.create_task(self._retrain_until(started_at + seconds))
            for scheduled_at in schedule.tolist():
                if (remaining_seconds := scheduled_at - time.perf_counter()) > 0:
                    await asyncio.sleep(remaining_seconds + EVENT_LOOP_RESOLUTION_SECONDS)
                tasks.create_task(self._send_request(scheduled_at, latencies))
        while self._idle_connections:
            self._idle_connections.pop().close()
        p50, p99 = 1000 * np.percentile(latencies, [50, 99])
        return LatencySummary(p50_milliseconds=p50, p99_milliseconds=p99)

    async def _send_request(self, scheduled_at: float, latencies: list[float]) -> None:
        idle_connections = self._idle_connections
        connection = idle_connections.pop() if idle_connections else HttpConnection(self._port)
        body = {"user_id": self._rng.choice(self._user_ids)}
        response = await connection.post("/recommend", body)
        assert response.status == 200, response
        latencies.append(time.perf_counter() - scheduled_at)
        idle_connections.append(connection)

    async def _retrain_until(self, deadline: float) -> None:
        with closing(HttpConnection(self._port)) as connection:
            while time.perf_counter() < deadline:
                response = await connection.post("/admin/epochs", {}, TRAINING_TIMEOUT_SECONDS)
                assert response.status == 200, response


def run_latency_test(path: Path, requests_per_second: float) -> None:
    user_ids = InteractionFile(path, ImportOptions()).read_events().user_ids
    quiet_periods = []
    retraining_periods = []
    with (
        TemporaryDirectory() as directory,
        RedisServer() as redis,
        Installation(Path(directory), redis_url=redis.url) as installation,
    ):
        installation.run("import", path)
        server = installation.serve(timeout=TRAINING_TIMEOUT_SECONDS)
        load = OpenLoopLoad(server.port, user_ids, requests_per_second)
        _measure_period(load, WARM_UP_SECONDS, is_retraining=False)
        for _ in range(ROUND_COUNT):
            quiet_periods.append(_measure_period(load, PERIOD_SECONDS, is_retraining=False))
            retraining_periods.append(_measure_period(load, PERIOD_SECONDS, is_retraining=True))
    _print_summary("Quiet", quiet_periods)
    _print_summary("Retraining", retraining_periods)


def _measure_period(load: OpenLoopLoad, seconds: float, *, is_retraining: bool) -> LatencySummary:
    # This process's own collection pauses would count as latency of the service.
    gc.disable()
    summary = uvloop.run(load.measure_latency(seconds, is_retraining=is_retraining))
    gc.collect()
    return summary


def _print_summary(label: str, periods: list[LatencySummary]) -> None:
    p50 = median(period.p50_milliseconds for period in periods)
    p99_values = [period.p99_milliseconds for period in periods]
    p99_range = f"{min(p99_values):.1f} to {max(p99_values):.1f}"
    print(f"{label}: p50 {p50:.1f} ms, p99 {median(p99_values):.1f} ms ({p99_range})")


if __name__ == "__main__":
    run_latency_test(Path(sys.argv[1]).resolve(), float(sys.argv[2]))
