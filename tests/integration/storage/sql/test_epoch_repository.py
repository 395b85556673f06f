import pytest

from armlane.errors import UnavailableError
from armlane.lifecycle.placement_config import Experiment
from tests.harness.plans import make_epoch


def test_new_database_has_no_epoch(epochs):
    assert epochs.get_latest_epoch() is None


def test_epoch_can_be_published_only_once(epochs):
    epochs.publish_epoch(make_epoch(1))
    with pytest.raises(UnavailableError, match="Another worker has published epoch 1"):
        epochs.publish_epoch(make_epoch(1, started_at=5))
    assert epochs.list_epochs(limit=10) == [make_epoch(1)]


def test_epochs_are_listed_newest_first(epochs):
    for number in range(1, 6):
        epochs.publish_epoch(make_epoch(number))
    assert epochs.get_latest_epoch().number == 5
    assert [epoch.number for epoch in epochs.list_epochs(limit=2, before=5)] == [4, 3]


def test_each_experiment_has_its_last_plan(epochs):
    for number, experiment_number in enumerate([1, 1, 2, 2, 3], start=1):
        epochs.publish_epoch(make_epoch(number, experiment=Experiment(number=experiment_number)))
    assert [plan.epoch for plan in epochs.list_experiment_plans("default")] == [5, 4, 2]
    assert epochs.list_experiment_plans("unknown") == []


def test_epoch_ends_when_next_one_starts(epochs):
    for number in (1, 2, 3):
        epochs.publish_epoch(make_epoch(number, started_at=100 * number))
    timestamps = [50, 199, 200, 1000]
    assert [epochs.get_last_ended_epoch(timestamp) for timestamp in timestamps] == [0, 0, 1, 2]
