"""Cost is measured in steps of SQLite's virtual machine, which do not depend on the machine."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from armlane.settings import Settings
from armlane.storage.sql.database import Database
from tests.harness.history import AgedInstallation

OPERATIONS = [
    "build_pinned_plan",
    "build_report",
    "read_totals",
    "credit_purchase",
    "erase_visitor",
]


def count_steps(operation):
    step_count = 0

    def count_step():
        nonlocal step_count
        step_count += 1

    def attach_counter(driver_connection, *_):
        driver_connection.set_progress_handler(count_step, 1)

    sa.event.listen(sa.Pool, "checkout", attach_counter)
    try:
        operation()
    finally:
        sa.event.remove(sa.Pool, "checkout", attach_counter)
    return step_count


def measure_operations(directory, epoch_count):
    settings = Settings(data_dir=directory)
    with closing(Database.open(settings)) as database:
        installation = AgedInstallation(
            settings, database, epoch_count=epoch_count, segment_count=2, arms=["mf", "ease"]
        )
        installation.build_pinned_plan()  # fills the cache, as the earlier epochs would have
        return {name: count_steps(getattr(installation, name)) for name in OPERATIONS}


@pytest.fixture(scope="module")
def step_counts(tmp_path_factory):
    return {
        epoch_count: measure_operations(tmp_path_factory.mktemp("aged"), epoch_count)
        for epoch_count in (100, 4000)
    }


@pytest.mark.parametrize("operation", OPERATIONS)
def test_forty_times_the_epochs_costs_at_most_twice_as_much(operation, step_counts):
    assert 0 < step_counts[4000][operation] <= 2 * step_counts[100][operation]
