"""One table of what each operation costs, measured through the interfaces that users call.

`make bench` runs three generated sizes. `make bench ARGS='100K ratings.csv'` takes sizes and files.
"""

import asyncio
import json
import random
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Self

import psutil
import uvloop

from armlane.client import Client
from armlane.importing.interactions import InteractionFile
from armlane.importing.options import ImportOptions
from loadtest.caller import HttpConnection
from loadtest.generated import ROW_COUNTS, generate_item_details, write_ratings
from tests.harness.arms import OFFLINE_ALGORITHMS
from tests.harness.installation import ADMIN_KEY, ARMLANE_PROGRAM, Installation, Server
from tests.harness.servers import RedisServer

CONNECTION_COUNT = 64
EPOCH_COUNT = 3
NEW_EVENT_FRACTION = 0.01
EVENTS_PER_BATCH = 100
CLICKING_USER_COUNT = 5000
TIMEOUT_SECONDS = 3600
SHORT_LOAD_SECONDS = 0.2
DEFAULT_LOAD_SECONDS = 0.7
LONG_LOAD_SECONDS = 3

type Results = dict[str, str]
"""Formatted values by row label."""
type BodyFactory = Callable[[], object]


@dataclass(frozen=True, kw_only=True)
class RatingsFile:
    path: Path
    row_count: int
    user_ids: list[str]
    item_ids: list[str]

    @classmethod
    def from_path(cls, path: Path) -> Self:
        batch = InteractionFile(path, ImportOptions()).read_events()
        row_count = len(batch.events.grades)
        return cls(path=path, row_count=row_count, user_ids=batch.user_ids, item_ids=batch.item_ids)


class RequestBodies:
    """Makes request bodies. No user appears twice until every user has appeared."""

    def __init__(self, ratings: RatingsFile) -> None:
        self._rng = random.Random(0)
        self._user_ids = cycle(self._rng.sample(ratings.user_ids, len(ratings.user_ids)))
        self._item_ids = ratings.item_ids
        self._new_user_numbers = count()

    def make_user_request(self, **options: object) -> dict:
        return {"user_id": next(self._user_ids), **options}

    def make_new_user_request(self) -> dict:
        return {"user_id": f"new-{next(self._new_user_numbers)}"}

    def make_user_item_pair(self) -> dict:
        """Return a body that is both a click for /feedback and a request for /similar."""
        return self.make_user_request(item_id=self._rng.choice(self._item_ids))

    def make_clicks(self, click_count: int) -> list[dict]:
        return [self.make_user_item_pair() for _ in range(click_count)]


class Benchmark:
    """Measures one ratings file on one installation, which must be empty."""

    def __init__(
        self, ratings: RatingsFile, installation: Installation, redis: RedisServer
    ) -> None:
        self._ratings = ratings
        self._installation = installation
        self._redis = redis
        self._bodies = RequestBodies(ratings)
        self._item_details = generate_item_details(ratings.item_ids)
        self._results: Results = {}
        self._server: Server

    def measure_all(self) -> Results:
        self._measure_command("`import`", "import", self._ratings.path)
        with self._record_duration("Start, with the first epoch"):
            self._server = self._installation.serve(timeout=TIMEOUT_SECONDS)
        with Client(self._server.url, ADMIN_KEY, timeout=TIMEOUT_SECONDS) as client:
            self._measure_item_updates(client)
            self._measure_epochs(client)
            self._measure_requests()
            self._measure_worker_memory()
            self._measure_api_memory()
            for arm in OFFLINE_ALGORITHMS:
                self._measure_arm(client, arm)
        self._collect_fit_times()
        with self._record_duration("`/admin/report`"):
            self._server.get_report()
        self._measure_offline_commands()
        return self._results

    def _measure_item_updates(self, client: Client) -> None:
        seconds = timeit(lambda: client.put_items(self._item_details), number=1)
        seconds_per_item = seconds / len(self._item_details)
        self._results["`PUT /items`, for each item"] = format_microseconds(seconds_per_item)

    def _measure_epochs(self, client: Client) -> None:
        new_event_count = int(self._ratings.row_count * NEW_EVENT_FRACTION)
        durations = []
        for _ in range(EPOCH_COUNT):
            client.feedback(self._bodies.make_clicks(new_event_count))
            durations.append(timeit(lambda: client.call("POST", "/admin/epochs", {}), number=1))
        self._results["An epoch, after 1% new data"] = f"{median(durations):.3g} s"

    def _measure_requests(self) -> None:
        bodies = self._bodies
        # The page faults of the first access to each memory-mapped artifact are not measured.
        send_load(self._server, "/recommend", bodies.make_user_request, seconds=1)
        costs = {
            "`/recommend`, the default arms": self._measure_cpu_per_request(
                "/recommend", bodies.make_user_request, LONG_LOAD_SECONDS
            ),
            "`/similar`, the default arms": self._measure_cpu_per_request(
                "/similar", bodies.make_user_item_pair, LONG_LOAD_SECONDS
            ),
            "`/feedback`, one event": self._measure_cpu_per_request(
                "/feedback", bodies.make_user_item_pair
            ),
        }
        batch_cost = self._measure_cpu_per_request(
            "/feedback", lambda: bodies.make_clicks(EVENTS_PER_BATCH), SHORT_LOAD_SECONDS
        )
        costs[f"`/feedback`, for each of {EVENTS_PER_BATCH} events"] = batch_cost / EVENTS_PER_BATCH
        self._results |= {label: format_microseconds(cost) for label, cost in costs.items()}

    def _measure_worker_memory(self) -> None:
        find_children = self._server.process.find_children
        processes = find_children("worker") + find_children("trainer")
        peak_bytes = sum(read_peak_memory_bytes(process.pid) for process in processes)
        self._results["Peak memory of the worker and its trainer"] = format_mebibytes(peak_bytes)

    def _measure_api_memory(self) -> None:
        second_server = self._installation.serve(command="api", timeout=TIMEOUT_SECONDS)
        send_load(second_server, "/recommend", self._bodies.make_user_request, seconds=2)
        [process] = second_server.process.find_children("API process")
        unique_bytes = process.memory_full_info().uss
        self._results["Memory of a further API process"] = format_mebibytes(unique_bytes)
        second_server.stop()

    def _measure_arm(self, client: Client, arm: str) -> None:
        bodies = self._bodies
        client.call("PUT", "/admin/arms", {"name": arm})
        client.call("PUT", "/admin/pin", {"arm": arm})
        send_load(self._server, "/recommend", bodies.make_user_request, SHORT_LOAD_SECONDS)
        warm_cost = self._measure_cpu_per_request("/recommend", bodies.make_user_request)
        new_cost = self._measure_cpu_per_request("/recommend", bodies.make_new_user_request)

        clicks = bodies.make_clicks(CLICKING_USER_COUNT)
        client.feedback(clicks)
        clicker_requests = cycle({"user_id": click["user_id"]} for click in clicks)
        clicked_cost = self._measure_cpu_per_request("/recommend", lambda: next(clicker_requests))

        categories = self._item_details[0]["categories"]
        filtered_cost = self._measure_cpu_per_request(
            "/recommend", lambda: bodies.make_user_request(categories=categories)
        )
        self._results[f"`{arm}`: warm, new, clicked, filtered"] = format_microseconds(
            warm_cost, new_cost, clicked_cost, filtered_cost
        )

    def _collect_fit_times(self) -> None:
        """Read each arm's first fit and its latest refit from the worker's log."""
        durations_by_arm = defaultdict(list)
        for line in self._server.process.read_log().splitlines():
            for arm, seconds in json.loads(line).get("fit_seconds", {}).items():
                durations_by_arm[arm].append(seconds)
        for arm, durations in durations_by_arm.items():
            if len(durations) == 1:
                self._results[f"`{arm}`: fit"] = f"{durations[0]:.2f} s"
            else:
                self._results[f"`{arm}`: fit, refit"] = f"{durations[0]:.2f}, {durations[-1]:.2f} s"

    def _measure_offline_commands(self) -> None:
        path = self._ratings.path
        self._measure_command("`export feedback`", "export", "feedback")
        self._measure_command("`simulate`, one epoch", "simulate", path, "--epochs", "1")
        with TemporaryDirectory() as directory, Installation(Path(directory)) as empty_installation:
            url = empty_installation.serve().url
            arguments = ("replay", path, "--url", url, "--epochs", "1")
            self._measure_command("`replay`, one epoch", *arguments)
        self._measure_command("`--help`", "--help")
        with self._record_duration("Importing the server"):
            subprocess.run([sys.executable, "-c", "import armlane.api.app"], check=True)

    def _measure_cpu_per_request(
        self, path: str, make_body: BodyFactory, seconds: float = DEFAULT_LOAD_SECONDS
    ) -> float:
        """Return the CPU seconds of the API, the worker and Redis together, for one request."""
        initial_cpu_seconds = self._read_cpu_seconds()
        request_count = send_load(self._server, path, make_body, seconds)
        self._server.get_report()  # It returns after the worker has counted every request.
        return (self._read_cpu_seconds() - initial_cpu_seconds) / request_count

    def _read_cpu_seconds(self) -> float:
        processes = psutil.Process(self._server.process.pid).children(recursive=True)
        processes.append(psutil.Process(self._redis.process.pid))
        cpu_times = [process.cpu_times() for process in processes]
        return sum(times.user + times.system for times in cpu_times)

    def _measure_command(self, label: str, *arguments: str | Path) -> None:
        """`Installation.run` is not used, because it buffers the output and has a timeout."""
        with self._record_duration(label):
            subprocess.run(
                [ARMLANE_PROGRAM, *arguments],
                env=self._installation.build_environment(),
                cwd=self._installation.directory,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=True,
            )

    @contextmanager
    def _record_duration(self, label: str) -> Iterator[None]:
        started_at = time.perf_counter()
        yield
        self._results[label] = f"{time.perf_counter() - started_at:.3g} s"


def send_load(server: Server, path: str, make_body: BodyFactory, seconds: float) -> int:
    """Keep CONNECTION_COUNT requests in flight for `seconds`, and return how many completed."""
    deadline = time.monotonic() + seconds

    async def send_until_deadline() -> int:
        request_count = 0
        with closing(HttpConnection(server.port)) as connection:
            while time.monotonic() < deadline:
                response = await connection.post(path, make_body())
                assert response.status == 200, response
                request_count += 1
        return request_count

    async def send_concurrently() -> int:
        return sum(await asyncio.gather(*(send_until_deadline() for _ in range(CONNECTION_COUNT))))

    return uvloop.run(send_concurrently())


def read_peak_memory_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])


def format_mebibytes(byte_count: int) -> str:
    return f"{byte_count // 2**20:,} MiB"


def format_microseconds(*durations_in_seconds: float) -> str:
    return ", ".join(f"{1e6 * seconds:.0f}" for seconds in durations_in_seconds) + " µs"


def run_benchmark(source: str) -> Results:
    """`source` is a key of ROW_COUNTS or the path of a ratings file."""
    with (
        TemporaryDirectory() as directory,
        RedisServer() as redis,
        Installation(
            Path(directory), redis_url=redis.url, log_format="json", epoch_events=0
        ) as installation,
    ):
        if source in ROW_COUNTS:
            path = installation.directory / "ratings.csv"
            write_ratings(path, ROW_COUNTS[source])
        else:
            path = Path(source).resolve()
        return Benchmark(RatingsFile.from_path(path), installation, redis).measure_all()


def print_benchmark_table(sources: list[str]) -> None:
    columns = []
    for source in sources:
        columns.append(run_benchmark(source))
        # A run takes minutes, so its results are shown before a later run can fail.
        print(f"{source}: {columns[-1]}", file=sys.stderr)
    _print_row("", [Path(source).name for source in sources])
    print("|---" * (1 + len(sources)) + "|")
    for label in dict.fromkeys(label for column in columns for label in column):
        _print_row(label, [column.get(label, "") for column in columns])


def _print_row(label: str, cells: list[str]) -> None:
    print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    print_benchmark_table(sys.argv[1:] or list(ROW_COUNTS))
