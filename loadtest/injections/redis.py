"""Faults of Redis."""

import signal
import time

from loadtest.deployment import Need
from loadtest.injections.registry import register_fault
from tests.harness.installation import make_click
from tests.harness.ports import LOOPBACK
from tests.harness.servers import RedisServer
from tests.harness.waiting import wait_until


@register_fault(may_lose_impressions=True)
def redis_killed(deployment):
    deployment.redis.stop()
    time.sleep(5)
    deployment.redis.start()


@register_fault(may_lose_impressions=True, needs=[Need.CLUSTER])
def cluster_node_killed(deployment):
    redis_killed(deployment)


@register_fault(may_lose_impressions=True)
def redis_wiped(deployment):
    deployment.redis.client.flushall()


@register_fault(may_lose_impressions=True)
def redis_frozen(deployment):
    deployment.redis.process.send_signal(signal.SIGSTOP)
    time.sleep(8)
    deployment.redis.process.send_signal(signal.SIGCONT)


@register_fault(may_lose_impressions=True)
def redis_out_of_memory(deployment):
    deployment.redis.client.config_set("maxmemory", 1)
    deployment.server.end_epoch()
    deployment.redis.client.config_set("maxmemory", 0)


@register_fault()
def redis_closes_idle_connections(deployment):
    """Each pause in the traffic is longer than the server's idle timeout."""
    deployment.redis.client.config_set("timeout", 2)
    for pause_seconds in (2.5, 3, 4):
        with deployment.traffic.pause():
            time.sleep(pause_seconds)
        deployment.traffic.wait_for_events(500)


@register_fault(may_lose_impressions=True, needs=[Need.REDIS_PROXY])
def redis_fails_over(deployment):
    """The address moves to a replica and back. Open connections stay on the demoted server."""
    with RedisServer("--dir", deployment.installation.directory) as replica:
        deployment.redis.client.config_set("repl-diskless-sync-delay", 0)
        replica.client.replicaof(LOOPBACK, deployment.redis.port)
        _fail_over(deployment, primary=deployment.redis, replica=replica)
        deployment.measure_recovery()
        _fail_over(deployment, primary=replica, replica=deployment.redis)
    _delete_snapshot(deployment)


@register_fault(may_lose_impressions=True)
def redis_restarts_from_a_snapshot(deployment):
    """The snapshot has a user who was erased since, and lacks the later impressions."""
    server = deployment.server
    erased_impression = server.recommend("erased-user") | {"placement": "default"}
    deployment.traffic.traffic_log.erased_impressions.append(erased_impression)
    deployment.redis.client.save()
    server.call("DELETE", "/admin/users", user_id="erased-user")
    recommendations = server.recommend_all([f"after-snapshot-{index}" for index in range(20)])
    server.get_stats()  # moves their impressions to SQL

    deployment.redis.stop()
    deployment.redis.start()
    _delete_snapshot(deployment)
    deployment.measure_recovery()
    clicks = [make_click(each, recommendation_id=None) for each in recommendations]
    assert server.send_feedback(clicks)["attributed"] == len(clicks), "a click is unattributed"
    assert deployment.redis.client.keys("*erased-user*") == [], "an erased user is back"


def _fail_over(deployment, *, primary, replica):
    wait_until(lambda: replica.client.info().get("master_link_status") == "up")
    wait_until(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
    primary.client.execute_command("FAILOVER")
    wait_until(lambda: replica.client.info()["role"] == "master")
    deployment.redis_proxy.target_port = replica.port


def _delete_snapshot(deployment):
    (deployment.installation.directory / "dump.rdb").unlink(missing_ok=True)
