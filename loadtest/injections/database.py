"""Faults of the SQL database, and of the disk that holds SQLite."""

import time
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy

from loadtest.deployment import Need
from loadtest.injections.registry import register_fault
from tests.harness.installation import get_item_ids
from tests.harness.postgres_faults import execute_statement, freeze_postgres
from tests.harness.scenarios import make_user_ids

MAX_REFUSAL_SECONDS = 30


@register_fault()
def postgresql_restarted(deployment):
    deployment.postgres.stop()
    time.sleep(3)
    deployment.postgres.start()


@register_fault(needs=[Need.SMALL_DISK])
def disk_full(deployment):
    """The writes continue, so that they also take any space that the service frees."""
    filler_path = deployment.installation.data_directory / "filler"
    deadline = time.monotonic() + 8
    with filler_path.open("wb", buffering=0) as file:
        while time.monotonic() < deadline:
            with suppress(OSError):
                file.write(bytes(1 << 20))
            time.sleep(0.001)
    log = deployment.worker.read_log()
    assert "No space left" in log or "disk is full" in log, log
    filler_path.unlink()


@register_fault()
def postgresql_read_only(deployment):
    _set_read_only(deployment, "on")
    try:
        time.sleep(5)
        _assert_feedback_is_refused(deployment)
    finally:
        _set_read_only(deployment, "off")


@register_fault()
def postgresql_frozen(deployment):
    with freeze_postgres(deployment.postgres):
        _assert_feedback_is_refused(deployment)
        deployment.server.recommend("u0")


@register_fault(needs=[Need.PGBOUNCER])
def pgbouncer_in_transaction_mode(deployment):
    """All traffic passes through it, and so do two more imports."""
    for user_id in ("imported-1", "imported-2"):
        deployment.installation.import_rows([("user", "item"), (user_id, "i1")])


@register_fault(may_reuse_epochs=True)
def database_restored_while_serving(deployment):
    _restore_older_dump(deployment, during_restore=nullcontext())


@register_fault(may_reuse_epochs=True)
def database_restored_while_stopped(deployment):
    _restore_older_dump(deployment, during_restore=_stop_service(deployment))


def _set_read_only(deployment, value):
    url = deployment.database_url
    execute_statement(url, f"ALTER SYSTEM SET default_transaction_read_only = {value}")
    execute_statement(url, "SELECT pg_reload_conf()")


def _assert_feedback_is_refused(deployment):
    click = {"user_id": "refused", "item_id": "i1"}
    response = deployment.server.http.post("/feedback", json=click, timeout=MAX_REFUSAL_SECONDS)
    assert response.status_code == 503, response.text


def _restore_older_dump(deployment, during_restore):
    """Redis is kept. The traffic log is rolled back too, because the dump lacks later events."""
    traffic = deployment.traffic
    dump_path = deployment.installation.directory / "database.dump"
    with traffic.pause():
        deployment.server.put_items("i1", hidden=True)
        deployment.server.get_stats()  # moves the queued impressions to SQL
        deployment.postgres.dump_database(deployment.database_url, dump_path)
        dumped_traffic_log = deepcopy(traffic.traffic_log)

    deployment.server.put_items("i1", hidden=False)
    traffic.wait_for_events(1000)
    for _ in range(5):
        deployment.server.end_epoch()

    with traffic.pause():
        deployment.server.get_stats()
        with during_restore:
            deployment.postgres.restore_database(deployment.database_url, dump_path)
        traffic.traffic_log = dumped_traffic_log
        deployment.measure_recovery()
        _assert_database_wins(deployment.server)


def _assert_database_wins(server):
    server.put_items("i2", hidden=True)
    server.pin_arm("item_knn")
    recommendations = server.recommend_all(make_user_ids(50), n=1000, repeats=True)
    server.call("DELETE", "/admin/pin")
    served_ids = {item_id for each in recommendations for item_id in get_item_ids(each)}
    assert {each["arm"] for each in recommendations} == {"item_knn"}, "a pin has no effect"
    assert served_ids.isdisjoint(["i1", "i2"]), "a hidden item is served"


@contextmanager
def _stop_service(deployment):
    deployment.server.stop()
    deployment.worker.stop()
    yield
    deployment.start_worker()
    deployment.start_api()
