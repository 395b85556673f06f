"""Short runs of the programs in loadtest/."""

import json
import subprocess
import sys
from contextlib import closing

from tests.harness.checkout import CHECKOUT_DIRECTORY
from tests.harness.database import import_clustered_ratings
from tests.harness.installation import BackgroundProcess
from tests.harness.servers import find_postgres_program, find_redis_program
from tests.harness.waiting import wait_until


def run_fault_trial(*arguments, expected_status=0):
    """Inject the faults in `arguments` into one deployment, and return the audit."""
    find_postgres_program()
    find_redis_program()
    result = subprocess.run(
        [sys.executable, "-m", "loadtest.faults", "--one-deployment", "--json", *arguments],
        cwd=CHECKOUT_DIRECTORY,
        capture_output=True,
        text=True,
    )
    assert result.returncode == expected_status, result.stdout + result.stderr
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def test_killed_processes_and_failed_fits_violate_no_invariant():
    audit = run_fault_trial(
        "--events=6000",
        "api_process_killed",
        "worker_killed_after_its_commit",
        "worker_killed_while_publishing",
        "fit_raises",
        "model_file_truncated",
    )
    assert audit["violations"] == []


def test_every_recommendation_request_is_answered_while_the_stores_fail():
    audit = run_fault_trial(
        "--events=4000", "redis_wiped", "redis_out_of_memory", "postgresql_restarted"
    )
    assert audit["violations"] == []
    assert audit["answered_fraction"] == 1


def test_audit_detects_a_lost_event_and_a_double_count():
    audit = run_fault_trial("--events=100", "--corrupt-database", "redis_wiped", expected_status=1)
    expected = {"an acknowledged event is lost", "the stored count of impressions is wrong"}
    assert expected <= set(audit["violations"])


def test_locust_file_requests_recommendations_and_clicks_some(embedded):
    import_clustered_ratings(embedded)
    server = embedded.serve()
    locustfile = CHECKOUT_DIRECTORY / "loadtest" / "locustfile.py"
    command = [sys.executable, "-m", "locust", "-f", locustfile, "--headless", "--host", server.url]
    locust = BackgroundProcess(
        [*command, "--users=20", "--spawn-rate=20", "--run-time=60s"],
        environment=embedded.build_environment(),
        directory=embedded.directory,
        log_path=embedded.directory / "locust.log",
    )
    with closing(locust):
        wait_until(lambda: 0 < server.get_total("hits") < server.get_total("served"), timeout=60)
        locust.stop()  # its exit status is 0 only if no request failed
