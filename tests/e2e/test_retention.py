"""Redis, the artifacts and the stored impressions do not grow with the number of epochs."""

from types import SimpleNamespace

import pytest

from tests.harness.waiting import wait_until

EPOCH_COUNT = 20
REQUESTS_PER_EPOCH = 5


@pytest.fixture(scope="class")
def scenario(class_installation, class_redis):
    class_installation.settings |= {
        "redis_url": class_redis.url,
        "arms": "popularity",
        "placement": '{"similar": {"arms": []}}',
        "attribution_seconds": 1,
        "retention_days": 1e-6,
    }
    server = class_installation.serve()
    server.put_items(*"abcdef")
    artifact_counts = []
    for epoch in range(EPOCH_COUNT):
        for _ in range(REQUESTS_PER_EPOCH):
            server.recommend(f"visitor-{epoch}")
        server.end_epoch()
        artifact_counts.append(len(list(class_installation.data_directory.glob("models/*"))))
    return SimpleNamespace(server=server, artifact_counts=artifact_counts)


class TestSteadyTraffic:
    def test_artifact_count_is_constant(self, scenario):
        # The model, the snapshot and the item bandit, of each of the last two epochs.
        assert scenario.artifact_counts[1] == scenario.artifact_counts[-1] == 6

    def test_redis_keys_of_users_expire(self, scenario, class_redis):
        wait_until(lambda: class_redis.client.dbsize() <= 6)

    def test_expired_impressions_are_deleted_but_stay_counted(self, scenario, class_installation):
        def are_impressions_deleted():
            scenario.server.end_epoch()
            return class_installation.export_rows("recommendations") == []

        wait_until(are_impressions_deleted)
        assert scenario.server.get_total("served") == EPOCH_COUNT * REQUESTS_PER_EPOCH
