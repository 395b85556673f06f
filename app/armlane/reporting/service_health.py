"""Checks that the service is working, whichever experiment is running."""

from collections.abc import Mapping

from rich.filesize import decimal as format_bytes

from armlane.reporting.health import MIN_SAMPLE_SIZE, create_check, create_check_without_data
from armlane.reporting.schemas import Check
from armlane.storage.redis.worker_status import WorkerStatus
from armlane.storage.sql.usage_repository import SAMPLE_INTERVAL_SECONDS, StorageUsage

DAY_SECONDS = 86400
STALL_SECONDS = 30
"""A loop that is due every second has stopped if it has not completed for this long."""
MAX_REMOTE_ERROR_FRACTION = 0.05
MIN_FREE_DAYS = 7


def check_worker(*, is_responsive: bool) -> Check:
    problems = []
    if not is_responsive:
        problems.append("No worker is responding, so the counts and models are not being updated.")
    return create_check("worker", problems, "The worker is responding.")


def check_counting(status: WorkerStatus | None, now: float) -> Check:
    """`status` is None if Redis is unavailable."""
    if status is None:
        return create_check("counting", ["Redis is unavailable, so no impression is counted."])
    problems = []
    if status.counting_error:
        problems.append(f"Counting has stopped: {status.counting_error}.")
    elif status.counted_at is None:
        return create_check_without_data("counting", "no worker has reported on counting yet.")
    elif now - status.counted_at > STALL_SECONDS:
        problems.append(f"Nothing has been counted for {now - status.counted_at:,.0f} seconds.")
    if problems and status.queue_length:
        problems.append(f"{status.queue_length:,} impressions are waiting.")
    if status.set_aside_at and now - status.set_aside_at < DAY_SECONDS:
        problems.append(
            f"{status.set_aside_count:,} impressions could not be stored, and are not counted: "
            f"{status.set_aside_reason}."
        )
    return create_check("counting", problems, "Impressions and hits are being counted.")


def check_epochs(status: WorkerStatus | None, now: float, *, is_worker_responsive: bool) -> Check:
    """`status` is None if Redis is unavailable."""
    if status is None:
        return create_check("epochs", ["Redis is unavailable, so no epoch can end."])
    # Training suspends the schedule, and has its own deadline.
    is_training = is_worker_responsive and status.training_started_at is not None
    problems = []
    if status.epoch_error:
        problems.append(f"Epochs have stopped: {status.epoch_error}.")
    elif status.scheduled_at is None:
        return create_check_without_data("epochs", "no worker has reported on epochs yet.")
    elif not is_training and now - status.scheduled_at > STALL_SECONDS:
        problems.append(
            f"No worker has checked whether an epoch is due for {now - status.scheduled_at:,.0f} "
            "seconds."
        )
    return create_check("epochs", problems, "Epochs end when they are due.")


def check_remote_arms(counts_by_arm: Mapping[str, tuple[int, int]]) -> Check:
    """`counts_by_arm` has each arm's numbers of recent calls, and of failures among them."""
    error_fractions = {
        arm: error_count / call_count
        for arm, (call_count, error_count) in counts_by_arm.items()
        if call_count >= MIN_SAMPLE_SIZE
    }
    if not error_fractions:
        return create_check_without_data("remote_arms", "too few calls to remote arms to check.")
    problems = [
        f"{fraction:.0%} of the recent calls to {arm} failed."
        for arm, fraction in error_fractions.items()
        if fraction > MAX_REMOTE_ERROR_FRACTION
    ]
    return create_check("remote_arms", problems, "Calls to remote arms succeed.")


def check_storage(usage: StorageUsage | None) -> Check:
    """`usage` is None if the database is unavailable."""
    if usage is None:
        return create_check("storage", ["The database is unavailable."])
    size = f"The database takes {format_bytes(usage.size_bytes)}"
    if usage.growth_seconds < SAMPLE_INTERVAL_SECONDS:
        return create_check_without_data("storage", f"growth is known after an hour. {size}.")
    growth_bytes = max(0, usage.growth_bytes)
    detail = (
        f"{size}, and grew by {format_bytes(growth_bytes)} "
        f"in the last {usage.growth_seconds / 3600:.1f} hours."
    )
    # A shorter period is not extrapolated, because it can consist of one import.
    daily_bytes = growth_bytes * DAY_SECONDS / max(DAY_SECONDS, usage.growth_seconds)
    problems = []
    if usage.free_bytes is not None and usage.free_bytes < MIN_FREE_DAYS * daily_bytes:
        problems.append(
            f"{detail} At that rate its disk is full in {usage.free_bytes / daily_bytes:.1f} days. "
            "Add space, or lower retention_days."
        )
    return create_check("storage", problems, detail)
