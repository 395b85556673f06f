"""Faults of Armlane's own processes."""

import time

from loadtest.faulty_arm import FitFault
from loadtest.injections.registry import register_fault
from tests.harness.waiting import wait_until


@register_fault()
def api_process_killed(deployment):
    deployment.find_api_process().kill()


@register_fault()
def worker_killed_before_its_commit(deployment):
    with deployment.block_worker_on_table("exposures"):
        deployment.find_worker_process().kill()


@register_fault()
def worker_killed_after_its_commit(deployment):
    """Redis denies LTRIM, so the committed impressions are still queued when the worker dies."""
    client = deployment.redis.client
    client.execute_command("ACL SETUSER default -ltrim")
    wait_until(client.acl_log)
    deployment.find_worker_process().kill()
    client.execute_command("ACL SETUSER default +ltrim")


@register_fault()
def worker_killed_while_training(deployment):
    """Its trainer and supervisor die too, as when a machine is lost. A standby takes over."""
    standby = deployment.start_standby_worker()
    with deployment.inject_fit_fault(FitFault.BLOCK):
        deployment.worker.kill_group()
    deployment.worker = standby


@register_fault()
def worker_killed_while_publishing(deployment):
    with deployment.block_worker_on_table("experiments"):
        deployment.find_worker_process().kill()


@register_fault()
def worker_away(deployment):
    deployment.worker.stop()
    time.sleep(5)
    deployment.start_worker()


@register_fault()
def two_workers_at_once(deployment):
    """The lease is deleted repeatedly, so both workers acquire it."""
    deployment.start_standby_worker()
    client = deployment.redis.client
    [lease_key] = client.keys("*:lease")
    for _ in range(500):
        client.delete(lease_key)
        time.sleep(0.02)


@register_fault()
def worker_wakes_after_its_lease(deployment):
    """It is suspended while building an epoch, and inside a transaction that locks the counts."""
    standby = deployment.start_standby_worker()
    worker_process = deployment.find_worker_process()
    with (
        deployment.inject_fit_fault(FitFault.BLOCK),
        deployment.block_worker_on_table("exposures"),
    ):
        worker_process.suspend()
    wait_until(lambda: "Epoch" in standby.read_log())
    worker_process.resume()
    wait_until(lambda: "WARNING" in deployment.worker.read_log())  # its stale write is refused


@register_fault()
def sigterm(deployment):
    """Both commands get SIGTERM at once, and are then started again."""
    deployment.worker.terminate()
    deployment.server.stop()
    assert deployment.worker.wait(30) == 0
    deployment.start_worker()
    deployment.start_api()
