"""Steady traffic on the default arms for 20 minutes and 200 epochs, to detect unbounded growth.

Run it from the checkout: `.venv/bin/python -m loadtest.soak`
The exit status is 1 if a size is still growing at the end, or an invariant is violated.
"""

import sys
import time
from collections import defaultdict
from itertools import batched
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from loadtest.audit import audit_installation
from loadtest.traffic import TrafficGenerator
from tests.harness.database import import_clustered_ratings
from tests.harness.installation import Installation
from tests.harness.servers import RedisServer, run_postgres_server

EPOCH_COUNT = 200
EPOCH_SECONDS = 6
EPOCHS_PER_STAGE = 40
USER_COUNT = 1000
VISIT_INTERVAL_SECONDS = 0.1
MAX_GROWTH_RATIO = 1.05
"""Of the last stage's median to that of the stage before."""
PROCESS_ROLES = ["API process", "worker", "trainer"]


def measure_sizes(installation, server, redis):
    """Return the bytes used by each component. A process counts only its private memory."""
    sizes = {}
    for role in PROCESS_ROLES:
        [process] = server.process.find_children(role)
        sizes[role] = process.memory_full_info().uss
    sizes["Redis"] = redis.client.info()["used_memory"]
    artifact_files = installation.data_directory.glob("models/*/*")
    sizes["models"] = sum(path.stat().st_size for path in artifact_files)
    return sizes


def run_epochs(installation, server, redis):
    """Return, for each component, its size after every epoch."""
    samples = defaultdict(list)
    started_at = time.monotonic()
    for epoch in range(1, EPOCH_COUNT + 1):
        time.sleep(max(0, started_at + epoch * EPOCH_SECONDS - time.monotonic()))
        server.end_epoch()
        for component, size in measure_sizes(installation, server, redis).items():
            samples[component].append(size)
    return samples


def print_stage_medians(samples):
    """Print a table row for each component, and return the components that are still growing."""
    print(f"MiB, as medians of {EPOCHS_PER_STAGE} epochs:")
    growing_components = []
    for component, sizes in samples.items():
        medians = [median(stage) for stage in batched(sizes, EPOCHS_PER_STAGE, strict=True)]
        cells = " | ".join(f"{size / 2**20:.1f}" for size in medians)
        print(f"| {component} | {cells} |")
        if medians[-1] > MAX_GROWTH_RATIO * medians[-2]:
            growing_components.append(component)
    return growing_components


def main():
    with (
        run_postgres_server() as postgres,
        RedisServer() as redis,
        TemporaryDirectory() as directory,
        Installation(
            Path(directory), database_url=postgres.create_database(), redis_url=redis.url
        ) as installation,
    ):
        import_clustered_ratings(installation)
        server = installation.serve()
        with TrafficGenerator(server.port, USER_COUNT, VISIT_INTERVAL_SECONDS) as traffic:
            samples = run_epochs(installation, server, redis)
        audit = audit_installation(
            traffic.traffic_log, installation, server, may_lose_impressions=False
        )

    print(f"{len(traffic.traffic_log.assignments):,} impressions, {audit.event_count:,} events")
    print(f"Violations: {'; '.join(audit.violations) or 'none'}")
    growing_components = print_stage_medians(samples)
    return 1 if growing_components or audit.violations else 0


if __name__ == "__main__":
    sys.exit(main())
