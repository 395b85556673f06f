"""Measure how the cost of reading the counts grows with the number of generated epochs.

Run it from the checkout: `.venv/bin/python -m loadtest.history_scale [EPOCHS ...]`
"""

import sys
import time
import tracemalloc
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from armlane.settings import Settings
from armlane.storage.sql.database import Database
from tests.harness.history import AgedInstallation

DEFAULT_EPOCH_COUNTS = [100, 400, 4000]
SEGMENT_COUNT = 50
ARMS = ["mf", "ease", "popularity", "user_knn", "item_knn"]
REPETITION_COUNT = 5


def print_costs(epoch_count: int) -> None:
    with TemporaryDirectory() as directory:
        settings = Settings(data_dir=Path(directory))
        with closing(Database.open(settings)) as database:
            installation = AgedInstallation(
                settings, database, epoch_count=epoch_count, segment_count=SEGMENT_COUNT, arms=ARMS
            )
            # A service fills the cache of blocks gradually, and an upgraded one all at once.
            cache_seconds = _measure_cpu_seconds(installation.build_pinned_plan)
            print(f"{epoch_count:,} epochs; filling the cache took {cache_seconds:.1f} s")
            for operation in (
                installation.build_pinned_plan,
                installation.build_report,
                installation.read_totals,
                installation.credit_purchase,
                installation.erase_visitor,
            ):
                print(f"  {operation.__name__}: {_describe_cost(operation)}", flush=True)


def _describe_cost(operation: Callable[[], object]) -> str:
    seconds = median(_measure_cpu_seconds(operation) for _ in range(REPETITION_COUNT))
    tracemalloc.start()
    operation()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{1000 * seconds:.1f} ms of CPU, {peak_bytes / 2**20:.2f} MiB"


def _measure_cpu_seconds(operation: Callable[[], object]) -> float:
    started_at = time.process_time()
    operation()
    return time.process_time() - started_at


if __name__ == "__main__":
    for count in sys.argv[1:] or DEFAULT_EPOCH_COUNTS:
        print_costs(int(count))
