import asyncio
import json

import pytest

from armlane.arms.popularity import Popularity
from armlane.data.snapshot import Snapshot
from armlane.errors import ErrorCode, InputError, UnavailableError
from armlane.lifecycle.commands import Command
from armlane.lifecycle.placement_config import ArmEdit
from armlane.training.offline_evaluation import EvaluationConfig
from armlane_worker.epoch_builder import EpochTransition
from armlane_worker.epoch_publisher import EpochPublisher
from tests.harness.plans import make_epoch

pytestmark = pytest.mark.anyio


@pytest.fixture
def publish(settings, storage, clock, trainer):
    """Publish the next epoch, for a command if one is given and otherwise for a request."""

    async def publish_epoch(command=None, *, settle=False, **routing_changes):
        publisher = EpochPublisher(settings.routing.apply_changes(routing_changes), storage, clock)
        trigger = "change" if command else "request"
        transition = EpochTransition(trigger=trigger, command=command, settle=settle)
        return await publisher.publish_epoch(transition)

    return publish_epoch


@pytest.fixture
async def first_epoch(publish, clicks):
    return await publish()


@pytest.fixture
def models_directory(settings):
    return settings.data_dir / "models"


def list_versions(models_directory):
    return {path.name for path in models_directory.iterdir()}


def get_plan(epoch):
    return epoch.plans["default"]


def break_popularity(monkeypatch):
    def fit(*_):
        raise ValueError("diverged")

    monkeypatch.setattr(Popularity, "fit", fit)


async def test_epoch_without_items_has_shares_but_no_models(publish):
    plan = get_plan(await publish())
    assert list(plan.allocation.shares) == ["popularity", "item_knn"]
    assert plan.models == {}


async def test_epoch_is_committed_with_a_model_for_each_arm(first_epoch, storage):
    assert storage.epochs.get_latest_epoch() == first_epoch
    assert set(get_plan(first_epoch).models) == {"popularity", "item_knn"}


async def test_fit_durations_are_reported(first_epoch, storage):
    status = await storage.worker_status.get_status()
    assert set(get_plan(first_epoch).models.values()) <= set(status.fit_seconds)


async def test_request_retrains_on_new_events(first_epoch, publish, append_click, storage, clock):
    append_click("ada", "new")
    clock.now += 100
    epoch = await publish()
    assert "new" in storage.artifacts.load(epoch.checkpoint.snapshot_version, Snapshot).item_ids
    assert epoch.artifact_versions.isdisjoint(first_epoch.artifact_versions)
    assert epoch.trained_at == clock.now


async def test_command_reuses_the_training(first_epoch, publish, clock):
    clock.now += 100
    epoch = await publish(Command(pin="item_knn"))
    assert get_plan(epoch).allocation.shares == {"popularity": 0, "item_knn": 1}
    assert epoch.artifact_versions == first_epoch.artifact_versions
    assert epoch.trained_at == first_epoch.trained_at


async def test_command_that_changes_nothing_publishes_nothing(first_epoch, publish):
    assert await publish(Command()) == first_epoch


@pytest.mark.usefixtures("first_epoch")
async def test_command_for_an_unknown_placement_is_rejected(publish):
    with pytest.raises(InputError, match="no placement 'cart'"):
        await publish(Command(placement="cart"))


@pytest.mark.usefixtures("first_epoch")
async def test_settled_epoch_is_carried_forward(publish):
    await publish(settle=True)
    assert (await publish()).settled_epoch == 1


@pytest.mark.usefixtures("clicks")
async def test_composite_arm_shares_the_model_of_a_competing_member(publish, models_directory):
    ensemble = {"of": ["popularity", "item_knn"]}
    plan = get_plan(await publish(arms=["popularity", "ensemble"], arm={"ensemble": ensemble}))
    assert plan.member_models["ensemble"][0] == plan.models["popularity"]
    assert len(list(models_directory.glob("*-popularity-*"))) == 1


async def test_failed_fit_keeps_the_previous_model(first_epoch, publish, monkeypatch):
    break_popularity(monkeypatch)
    plan = get_plan(await publish())
    assert plan.models["popularity"] == get_plan(first_epoch).models["popularity"]
    assert plan.failures == {"popularity": "ValueError: diverged"}


@pytest.mark.usefixtures("clicks")
async def test_command_whose_arm_fails_leaves_no_epoch_or_artifacts(
    publish, storage, models_directory, monkeypatch
):
    epoch = await publish(arms=["item_knn"])
    break_popularity(monkeypatch)
    edits = {"popularity": ArmEdit(state="active"), "random": ArmEdit(state="active")}
    with pytest.raises(InputError, match="Arm popularity could not be fitted") as raised:
        await publish(Command(arms=edits), arms=["item_knn"])
    assert raised.value.code is ErrorCode.FIT_FAILED
    assert storage.epochs.get_latest_epoch() == epoch
    assert list_versions(models_directory) == epoch.artifact_versions


@pytest.mark.usefixtures("clicks")
async def test_case_1_gives_all_traffic_to_an_arm_that_passes_evaluation(publish, monkeypatch):
    break_popularity(monkeypatch)
    plan = get_plan(await publish(case=1, offline_arms=["popularity", "item_knn"]))
    assert plan.allocation.shares == {"popularity": 0, "item_knn": 1}


@pytest.mark.usefixtures("first_epoch")
async def test_only_the_last_two_epochs_keep_their_artifacts(publish, models_directory):
    second_epoch = await publish()
    third_epoch = await publish()
    expected_versions = second_epoch.artifact_versions | third_epoch.artifact_versions
    assert list_versions(models_directory) == expected_versions


async def test_artifacts_in_an_older_format_are_rebuilt_from_sql(
    first_epoch, publish, storage, models_directory
):
    for path in models_directory.glob("*/manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    epoch = await publish(Command(pin="item_knn"))
    snapshot = storage.artifacts.load(epoch.checkpoint.snapshot_version, Snapshot)
    assert len(snapshot.item_ids) == 6
    assert epoch.artifact_versions.isdisjoint(first_epoch.artifact_versions)
    assert set(get_plan(epoch).models) == {"popularity", "item_knn"}


async def test_artifacts_of_epochs_that_the_database_lacks_are_deleted(
    first_epoch, publish, storage, models_directory
):
    storage.artifacts.save(Snapshot.empty(), 500, "snapshot")
    epoch = await publish()
    assert (
        list_versions(models_directory) == first_epoch.artifact_versions | epoch.artifact_versions
    )


@pytest.mark.usefixtures("clicks")
async def test_command_does_not_retry_the_failed_fit_of_another_arm(publish, monkeypatch):
    with monkeypatch.context() as patch:
        break_popularity(patch)
        await publish()
    plan = get_plan(await publish(Command(arms={"random": ArmEdit(state="active")})))
    assert set(plan.models) == {"item_knn", "random"}
    assert plan.failures == {"popularity": "ValueError: diverged"}


@pytest.mark.usefixtures("clicks")
async def test_command_under_case_1_reuses_the_evaluation(publish, monkeypatch):
    evaluated_plan = get_plan(await publish(case=1))
    monkeypatch.delattr(EvaluationConfig, "count_held_out_hits")
    await publish(Command(pin="popularity"), case=1)
    plan = get_plan(await publish(Command(pin=False), case=1))
    assert plan.held_out_hits == evaluated_plan.held_out_hits
    assert plan.allocation.shares == evaluated_plan.allocation.shares


class TestDuringTraining:
    @pytest.fixture
    async def publisher(self, settings, storage, clock, trainer, clicks):
        routing = settings.routing.apply_changes({"arms": ["popularity", "random"]})
        publisher = EpochPublisher(routing, storage, clock)
        await publisher.publish_epoch(EpochTransition(trigger="start"))
        return publisher

    @pytest.fixture
    async def finish_training(self, publisher, block_random_arm):
        """Start retraining, and return the function that lets it finish."""
        fit = block_random_arm()
        training = asyncio.create_task(publisher.publish_epoch(EpochTransition(trigger="timer")))
        await fit.wait_until_started()

        async def finish():
            fit.may_finish.set()
            return await training

        return finish

    async def test_retrained_epoch_keeps_a_command(self, publisher, finish_training, storage):
        transition = EpochTransition(trigger="change", command=Command(pin="random"))
        pinned_epoch = await publisher.publish_epoch(transition)
        epoch = await finish_training()
        assert (pinned_epoch.number, epoch.number) == (2, 3)
        assert get_plan(epoch).config.pinned_arm == "random"
        assert epoch.artifact_versions.isdisjoint(pinned_epoch.artifact_versions)
        assert storage.artifacts.list_versions() >= epoch.artifact_versions

    async def test_added_arm_is_fitted_on_the_new_snapshot(self, publisher, finish_training):
        command = Command(arms={"average_rating": ArmEdit(state="active")})
        transition = EpochTransition(trigger="change", command=command)
        addition = asyncio.create_task(publisher.publish_epoch(transition))
        retrained_epoch = await finish_training()
        epoch = await addition
        assert epoch.checkpoint == retrained_epoch.checkpoint
        assert "average_rating" in get_plan(epoch).models

    async def test_discarded_training_publishes_nothing(self, publisher, finish_training, storage):
        publisher.discard_training()
        with pytest.raises(UnavailableError, match="discarded"):
            await finish_training()
        assert storage.artifacts.list_versions() == storage.epochs.get_epoch(1).artifact_versions

    async def test_retraining_by_another_worker_discards_it(self, finish_training, storage):
        other_epoch = make_epoch(2)
        storage.epochs.publish_epoch(other_epoch)
        with pytest.raises(UnavailableError, match="another worker"):
            await finish_training()
        assert storage.epochs.get_latest_epoch() == other_epoch
