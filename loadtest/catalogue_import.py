"""Import a generated catalogue into a running service, and time `/feedback` meanwhile.

Run it from the checkout: `.venv/bin/python -m loadtest.catalogue_import [ITEMS [BACKEND ...]]`
"""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.harness.installation import BackgroundProcess, Installation, Server
from tests.harness.servers import run_postgres_server

DEFAULT_ITEM_COUNT = 500_000
BACKENDS = ["sqlite", "postgresql"]
FEEDBACK_INTERVAL_SECONDS = 0.05


def print_import_timings(item_count: int, backend: str) -> None:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        database_url = None
        if backend == "postgresql":
            database_url = stack.enter_context(run_postgres_server()).create_database()
        installation = stack.enter_context(Installation(directory, database_url=database_url))
        path = installation.write_csv("items.csv", _generate_rows(item_count))
        server = installation.serve("--arms", "popularity")

        started_at = time.perf_counter()
        importer = installation.start("import", path)
        latencies, failure_count = _send_feedback_until_exit(server, importer)
        elapsed_seconds = time.perf_counter() - started_at
        if importer.returncode:
            sys.exit(importer.read_log())
        print(
            f"{backend}: {item_count:,} items in {elapsed_seconds:.0f} s; {len(latencies):,} "
            f"feedback calls, {failure_count} failed, median {1000 * median(latencies):.0f} ms, "
            f"longest {1000 * max(latencies):.0f} ms",
            flush=True,
        )


def _generate_rows(item_count: int) -> Iterator[list[object]]:
    yield ["item_id", "title", "category", "price", "brand"]
    for number in range(item_count):
        yield [f"i{number}", f"Item {number}", f"c{number % 200}", number % 90, f"b{number % 999}"]


def _send_feedback_until_exit(
    server: Server, importer: BackgroundProcess
) -> tuple[list[float], int]:
    """Return the duration of each call, and the number of calls that failed."""
    latencies = []
    failure_count = 0
    for number in count():
        started_at = time.perf_counter()
        response = server.http.post("/feedback", json={"user_id": f"u{number}", "item_id": "i0"})
        latencies.append(time.perf_counter() - started_at)
        failure_count += not response.is_success
        if importer.poll() is not None:
            break
        time.sleep(FEEDBACK_INTERVAL_SECONDS)
    return latencies, failure_count


if __name__ == "__main__":
    for backend in sys.argv[2:] or BACKENDS:
        print_import_timings(int(sys.argv[1]) if sys.argv[1:] else DEFAULT_ITEM_COUNT, backend)
