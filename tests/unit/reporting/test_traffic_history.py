import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armlane.lifecycle.placement_config import Experiment
from armlane.reporting.traffic_history import INTERVAL_COUNT, TrafficHistory
from armlane.storage.sql.activity_repository import EpochTraffic


def make_traffic(epoch, started_at, impression_count=0, revenue_reward=0.0):
    return EpochTraffic(epoch, started_at, impression_count, 0, 0, revenue_reward)


@given(st.lists(st.tuples(st.integers(1, 10_000), st.integers(0, 10**6)), min_size=1))
def test_intervals_sum_to_the_counts_of_the_epochs(durations_and_counts):
    durations, counts = zip(*durations_and_counts, strict=True)
    edges = np.cumsum([0, *durations]).tolist()
    epochs = [make_traffic(index + 1, edges[index], count) for index, count in enumerate(counts)]
    history = TrafficHistory.from_epochs(epochs, [], start=-1, end=edges[-1])
    assert history.impression_counts.sum() == pytest.approx(sum(counts))


def test_epoch_that_began_before_the_period_counts_in_proportion():
    history = TrafficHistory.from_epochs([make_traffic(1, 0, 400)], [], start=75, end=100)
    np.testing.assert_allclose(history.impression_counts, 100 / INTERVAL_COUNT)


def test_revenue_is_unscaled_by_the_cap_of_its_own_experiment():
    experiments = [Experiment(first_epoch=2, reward="revenue", value_cap=100), Experiment()]
    epochs = [make_traffic(1, 0, revenue_reward=7), make_traffic(2, 10, revenue_reward=0.5)]
    history = TrafficHistory.from_epochs(epochs, experiments, start=0, end=20)
    assert history.revenues.sum() == pytest.approx(57)
