"""Loads what the next epoch starts from: each placement's configuration, and reusable artifacts."""

from dataclasses import dataclass

from armlane.data.snapshot import Snapshot
from armlane.lifecycle.commands import Command, resolve_placement_config
from armlane.lifecycle.epoch import Epoch, TrainingCheckpoint
from armlane.lifecycle.placement_config import PlacementConfig
from armlane.lifecycle.plan import Plan, TrainingResults
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.ranking.item_bandit import ItemBandit
from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.storage.artifacts.store import ArtifactStore
from armlane.storage.sql.epoch_repository import EpochRepository


@dataclass(frozen=True, kw_only=True)
class PlacementInputs:
    routing: RoutingConfig
    config: PlacementConfig
    previous_plan: Plan | None


@dataclass(frozen=True, kw_only=True)
class InheritedTraining:
    """The part of the previous epoch's training whose artifacts are complete."""

    checkpoint: TrainingCheckpoint | None
    results: TrainingResults


NO_TRAINING = InheritedTraining(checkpoint=None, results=TrainingResults())


def get_next_epoch_number(previous: Epoch | None) -> int:
    return previous.number + 1 if previous else 1


def load_placements(
    routing: RoutingConfig,
    epochs: EpochRepository,
    previous: Epoch | None,
    command: Command | None = None,
) -> dict[str, PlacementInputs]:
    """Return the inputs of each placement, by name. An invalid `command` raises `InputError`."""
    commands = {}
    if previous and command:
        previous.get_plan(command.placement)  # Rejects an unknown placement.
        commands[command.placement] = command

    placements = {}
    for name, placement_routing in routing.resolve_placements().items():
        previous_plan = _find_previous_plan(epochs, previous, name)
        config = resolve_placement_config(
            placement_routing,
            previous=previous_plan.config if previous_plan else None,
            epoch=get_next_epoch_number(previous),
            command=commands.get(name, Command(placement=name)),
        )
        placements[name] = PlacementInputs(
            routing=placement_routing, config=config, previous_plan=previous_plan
        )
    return placements


def load_inherited_training(artifacts: ArtifactStore, previous: Epoch | None) -> InheritedTraining:
    if previous is None:
        return NO_TRAINING
    checkpoint = previous.checkpoint
    valid_versions = artifacts.filter_valid_versions(previous.artifact_versions)
    # A model's user and item indices refer to its snapshot, so it is useless without that.
    if not valid_versions.issuperset([checkpoint.snapshot_version, checkpoint.item_bandit_version]):
        return NO_TRAINING

    results = previous.get_training_results()
    valid_models = {
        spec: version
        for spec, version in results.model_versions.items()
        if version in valid_versions
    }
    return InheritedTraining(
        checkpoint=checkpoint,
        results=TrainingResults(model_versions=valid_models, failures=results.failures),
    )


def is_checkpoint_readable(artifacts: ArtifactStore, checkpoint: TrainingCheckpoint) -> bool:
    try:
        artifacts.load(checkpoint.snapshot_version, Snapshot)
        artifacts.load(checkpoint.item_bandit_version, ItemBandit)
    except CorruptArtifactError:
        return False
    return True


def _find_previous_plan(
    epochs: EpochRepository, previous: Epoch | None, placement: str
) -> Plan | None:
    if previous and placement in previous.plans:
        return previous.plans[placement]
    # A placement that was removed from the settings and added again resumes from its last plan.
    plans = epochs.list_experiment_plans(placement)
    return plans[0] if plans else None
