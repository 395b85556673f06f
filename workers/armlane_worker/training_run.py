"""The slow part of an epoch: update the training data, fit the arms, and evaluate them."""

from asyncio import to_thread
from collections.abc import Mapping
from dataclasses import dataclass, field

from armlane.arms.spec import ArmSpec, list_in_fit_order
from armlane.common.clock import Clock
from armlane.data.snapshot import Snapshot
from armlane.errors import ErrorCode, InputError
from armlane.lifecycle.commands import Command
from armlane.lifecycle.epoch import Epoch, TrainingCheckpoint
from armlane.lifecycle.placement_config import PlacementConfig
from armlane.lifecycle.plan import OfflineEvaluationResults, TrainingResults
from armlane.lifecycle.routing_config import OFFLINE_EVALUATION_CASE
from armlane.storage.container import StorageContainer
from armlane.storage.redis.messages import TrainingInputs
from armlane.training.offline_evaluation import EvaluationConfig
from armlane_worker.epoch_loader import (
    NO_TRAINING,
    InheritedTraining,
    PlacementInputs,
    get_next_epoch_number,
    is_checkpoint_readable,
    load_inherited_training,
)
from armlane_worker.snapshot_builder import SnapshotBuilder
from armlane_worker.training_coordinator import TrainingCoordinator


@dataclass(frozen=True, kw_only=True)
class Training:
    """What an epoch's plans are built from."""

    checkpoint: TrainingCheckpoint
    results: TrainingResults
    evaluations: Mapping[str, OfflineEvaluationResults] = field(default_factory=dict)
    """By placement. One that is absent keeps its previous evaluation."""


def needs_training(command: Command, placement: PlacementInputs, results: TrainingResults) -> bool:
    """Return whether `command` itself calls for a fit or an evaluation that `results` lack."""
    config = placement.config
    required_specs = set().union(*_list_required_specs(command, config).values())
    if _is_evaluated(config):
        previous_plan = placement.previous_plan
        was_evaluated = previous_plan is not None and _is_evaluated(previous_plan.config)
        return bool(required_specs) or ("case" in command.lifecycle and not was_evaluated)
    return not required_specs.issubset(results.model_versions)


class TrainingRun:
    """Trains for a successor of `previous`. Each instance is used once."""

    def __init__(
        self, storage: StorageContainer, previous: Epoch | None, seed: int, clock: Clock
    ) -> None:
        self._storage = storage
        self._previous = previous
        self._seed = seed
        self._clock = clock
        self._epoch_number = get_next_epoch_number(previous)
        self.saved_versions: list[str] = []
        """The artifacts that were written, to be deleted if no epoch is published."""
        self.fit_seconds: dict[str, float] = {}
        """By arm name or, for a member that does not compete, by algorithm."""
        self.fit_seconds_by_version: dict[str, float] = {}
        """Arms of different placements can have the same name, but not the same model version."""

    async def train_arms(
        self, placements: Mapping[str, PlacementInputs], command: Command | None
    ) -> Training:
        """A command reuses the previous training data and models. Without one, all are new."""
        inherited = await to_thread(self._load_readable_training)
        checkpoint = inherited.checkpoint
        if checkpoint is None or command is None:
            checkpoint = await self._build_checkpoint(checkpoint)
        coordinator = await self._create_coordinator(checkpoint)
        if coordinator is None:
            return Training(checkpoint=checkpoint, results=TrainingResults())

        results = inherited.results
        is_retrained = checkpoint != inherited.checkpoint
        if command and not is_retrained:
            placements = {command.placement: placements[command.placement]}
            results = _clear_failures(results, command, placements[command.placement].config)
        results = await self._fit_arms(coordinator, placements, results, refit_all=is_retrained)
        evaluations = {
            name: await _evaluate_arms(coordinator, placement)
            for name, placement in placements.items()
            if _is_evaluated(placement.config)
        }
        if command:
            _reject_failed_edits(command, placements[command.placement].config, results)
        return Training(checkpoint=checkpoint, results=results, evaluations=evaluations)

    def _load_readable_training(self) -> InheritedTraining:
        artifacts = self._storage.artifacts
        inherited = load_inherited_training(artifacts, self._previous)
        if inherited.checkpoint and is_checkpoint_readable(artifacts, inherited.checkpoint):
            return inherited
        return NO_TRAINING

    async def _build_checkpoint(self, previous: TrainingCheckpoint | None) -> TrainingCheckpoint:
        builder = SnapshotBuilder(self._storage, self._clock)
        return await to_thread(
            builder.build_checkpoint,
            previous,
            self._epoch_number,
            on_saved=self.saved_versions.append,
        )

    async def _create_coordinator(
        self, checkpoint: TrainingCheckpoint
    ) -> TrainingCoordinator | None:
        """Return None if there are no items, and so nothing to train on."""
        version = checkpoint.snapshot_version
        snapshot = await to_thread(self._storage.artifacts.load, version, Snapshot)
        if not snapshot.item_ids:
            return None
        inputs = TrainingInputs(
            seed=self._seed, epoch_number=self._epoch_number, snapshot_version=version
        )
        return TrainingCoordinator(self._storage.jobs, inputs, on_saved=self.saved_versions.append)

    async def _fit_arms(
        self,
        coordinator: TrainingCoordinator,
        placements: Mapping[str, PlacementInputs],
        previous_results: TrainingResults,
        *,
        refit_all: bool,
    ) -> TrainingResults:
        arms_by_spec = {
            spec: arm
            for placement in placements.values()
            for arm, spec in placement.config.arm_specs.items()
        }
        report = await coordinator.fit_models(arms_by_spec, previous_results, refit_all=refit_all)
        for spec, seconds in report.fit_seconds.items():
            self.fit_seconds[arms_by_spec.get(spec, spec.algorithm)] = seconds
            self.fit_seconds_by_version[report.results.model_versions[spec]] = seconds
        return report.results


def _is_evaluated(config: PlacementConfig) -> bool:
    return config.lifecycle.case == OFFLINE_EVALUATION_CASE


async def _evaluate_arms(
    coordinator: TrainingCoordinator, placement: PlacementInputs
) -> OfflineEvaluationResults:
    config = placement.config
    evaluation_config = EvaluationConfig(
        fallback_kind=config.fallback_kind,
        list_length=placement.routing.offline_n,
        is_similar=config.is_similar,
    )
    specs_by_arm = {arm: config.arm_specs[arm] for arm in config.competing_arms}
    return await coordinator.evaluate_arms(specs_by_arm, evaluation_config)


def _list_required_specs(command: Command, config: PlacementConfig) -> dict[str, list[ArmSpec]]:
    """Return, for each arm that `command` adds or changes, its spec and those of its members."""
    return {
        arm: list_in_fit_order([config.arm_specs[arm]])
        for arm in command.arms
        if arm in config.arm_specs
    }


def _clear_failures(
    results: TrainingResults, command: Command, config: PlacementConfig
) -> TrainingResults:
    """Return `results` without the failures that would prevent a fit that `command` requires."""
    required_specs = set().union(*_list_required_specs(command, config).values())
    due_specs = required_specs - results.model_versions.keys()
    failures = {spec: error for spec, error in results.failures.items() if spec not in due_specs}
    return TrainingResults(model_versions=results.model_versions, failures=failures)


def _reject_failed_edits(
    command: Command, config: PlacementConfig, results: TrainingResults
) -> None:
    """Raise `InputError` if `command` adds or changes an arm that cannot be fitted."""
    for arm, specs in _list_required_specs(command, config).items():
        for spec in specs:
            if spec not in results.model_versions:
                message = f"Arm {arm} could not be fitted: {results.failures[spec]}"
                raise InputError(message, code=ErrorCode.FIT_FAILED)
