import pytest

from armlane.reporting import service_health
from armlane.storage.redis.worker_status import WorkerStatus
from armlane.storage.sql.usage_repository import StorageUsage

NOW = 1_000_000.0
DAY = 86400
GB = 10**9


def get_outcome(check):
    if not check.has_data:
        return "no data"
    return "passed" if check.ok else "failed"


@pytest.mark.parametrize("is_responsive", [False, True])
def test_worker_check_follows_responsiveness(is_responsive):
    assert service_health.check_worker(is_responsive=is_responsive).ok == is_responsive


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (None, "failed"),
        (WorkerStatus(), "no data"),
        (WorkerStatus(counted_at=NOW - 30), "passed"),
        (WorkerStatus(counted_at=NOW - 31), "failed"),
        (WorkerStatus(counted_at=NOW, counting_error="disk full"), "failed"),
        (WorkerStatus(counted_at=NOW, set_aside_count=1, set_aside_at=NOW - 60), "failed"),
        (WorkerStatus(counted_at=NOW, set_aside_count=1, set_aside_at=NOW - DAY), "passed"),
    ],
)
def test_counting_check_needs_recent_success(status, expected):
    assert get_outcome(service_health.check_counting(status, NOW)) == expected


@pytest.mark.parametrize(
    ("status", "is_responsive", "expected"),
    [
        (None, False, "failed"),
        (WorkerStatus(), True, "no data"),
        (WorkerStatus(scheduled_at=NOW - 30), True, "passed"),
        (WorkerStatus(scheduled_at=NOW - 31), True, "failed"),
        (WorkerStatus(scheduled_at=NOW, epoch_error="disk full"), True, "failed"),
        (WorkerStatus(scheduled_at=NOW - 600, training_started_at=NOW - 600), True, "passed"),
        (WorkerStatus(scheduled_at=NOW - 600, training_started_at=NOW - 600), False, "failed"),
    ],
)
def test_epoch_check_needs_running_schedule_or_training(status, is_responsive, expected):
    check = service_health.check_epochs(status, NOW, is_worker_responsive=is_responsive)
    assert get_outcome(check) == expected


@pytest.mark.parametrize(
    ("counts", "expected"), [((19, 19), "no data"), ((100, 5), "passed"), ((100, 6), "failed")]
)
def test_remote_arm_check_limits_error_rate(counts, expected):
    assert get_outcome(service_health.check_remote_arms({"partner": counts})) == expected


@pytest.mark.parametrize(
    ("growth_seconds", "free_bytes", "expected"),
    [
        (60, GB, "no data"),
        (3600, 7 * GB, "passed"),
        (DAY, 7 * GB, "passed"),
        (DAY, 6 * GB, "failed"),
        (DAY, None, "passed"),
    ],
)
def test_storage_check_needs_a_week_of_free_space(growth_seconds, free_bytes, expected):
    usage = StorageUsage(
        size_bytes=3 * GB, growth_bytes=GB, growth_seconds=growth_seconds, free_bytes=free_bytes
    )
    check = service_health.check_storage(usage)
    assert get_outcome(check) == expected
    assert "3.0 GB" in check.detail
