"""Two workers and two API replicas that share only PostgreSQL, a Redis Cluster and a bucket.

Each machine is an installation with its own data directory.
"""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.harness.database import import_clustered_ratings
from tests.harness.installation import Installation, get_item_ids, make_click
from tests.harness.scenarios import get_arms, make_user_ids
from tests.harness.servers import S3_BUCKET
from tests.harness.waiting import wait_until

USER_IDS = make_user_ids(100)
CLICK_COUNT = 30


@pytest.fixture(scope="module")
def machines(tmp_path_factory, postgres, cluster, s3):
    database_url = postgres.create_database()
    with ExitStack() as stack:
        machines = []
        for index in range(4):
            machine = Installation(
                tmp_path_factory.mktemp("machine"),
                database_url=database_url,
                redis_url=cluster[index % len(cluster)].url,
                models_url=f"s3://{S3_BUCKET}/scale-out",
            )
            machine.environment |= s3
            machines.append(stack.enter_context(machine))
        yield machines


@pytest.fixture(scope="module")
def deployment(machines):
    import_clustered_ratings(machines[0])
    workers = [machine.start("worker") for machine in machines[:2]]
    first, second = (machine.serve(command="api") for machine in machines[2:])
    return SimpleNamespace(
        worker_machines=machines[:2], workers=workers, first=first, second=second
    )


@pytest.fixture(scope="module")
def scenario(deployment, cluster):
    first = deployment.first
    second = deployment.second
    scenario = SimpleNamespace()
    scenario.from_first = first.recommend_all(USER_IDS)
    scenario.from_second = second.recommend_all(USER_IDS)
    scenario.key_counts = [node.client.dbsize() for node in cluster]

    scenario.clicks = [make_click(each) for each in scenario.from_first[:CLICK_COUNT]]
    scenario.receipt = second.send_feedback(scenario.clicks)
    scenario.item_ids_after_click = get_item_ids(first.recommend(USER_IDS[0], 1000))
    scenario.impression_count = first.get_total("served")
    scenario.hit_count = second.get_total("hits")

    # Each fit goes to whichever trainer is idle, so this can take several epochs.
    def have_both_machines_fitted():
        epoch = first.end_epoch()["epoch"]
        return all(has_fitted_model(machine, epoch) for machine in deployment.worker_machines)

    wait_until(have_both_machines_fitted, timeout=90)

    [leader] = [worker for worker in deployment.workers if "Epoch" in worker.read_log()]
    leader.stop()
    scenario.epoch_before_failover = second.get_stats()["epoch"]
    second.end_epoch()
    scenario.epoch_after_failover = first.recommend("u0")["epoch"]
    return scenario


def has_fitted_model(machine, epoch):
    names = [path.name for path in machine.data_directory.glob(f"models/{epoch:06}-*")]
    return any("snapshot" not in name and "bandit" not in name for name in names)


def test_replicas_load_the_models_from_the_bucket(scenario):
    recommendations = scenario.from_first + scenario.from_second
    assert not any(recommendation["fallback"] for recommendation in recommendations)


def test_replicas_assign_the_same_arms(scenario):
    assert get_arms(scenario.from_second) == get_arms(scenario.from_first)


def test_keys_are_spread_over_the_cluster(scenario):
    assert min(scenario.key_counts) > 10


def test_click_on_one_replica_applies_to_a_list_of_the_other(scenario):
    assert scenario.receipt["attributed"] == CLICK_COUNT
    assert scenario.clicks[0]["item_id"] not in scenario.item_ids_after_click


def test_counts_cover_both_replicas(scenario):
    assert scenario.impression_count == 2 * len(USER_IDS) + 1
    assert scenario.hit_count == CLICK_COUNT


def test_standby_worker_takes_over_from_the_leader(scenario):
    assert scenario.epoch_after_failover == scenario.epoch_before_failover + 1


def test_bucket_credentials_are_not_logged(scenario, deployment, s3):
    for worker in deployment.workers:
        assert s3["AWS_SECRET_ACCESS_KEY"] not in worker.read_log()
