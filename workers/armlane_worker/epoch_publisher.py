"""Publishes the next epoch atomically, and deletes the artifacts that are not needed."""

import logging
import time
from asyncio import Lock, to_thread
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from armlane.common.clock import Clock
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.errors import UnavailableError
from armlane.lifecycle.commands import Command
from armlane.lifecycle.epoch import Epoch, TrainingCheckpoint
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.storage.container import StorageContainer
from armlane_worker.epoch_builder import EpochBuilder, EpochTransition
from armlane_worker.epoch_loader import PlacementInputs, load_inherited_training, load_placements
from armlane_worker.training_run import Training, TrainingRun, needs_training

logger = logging.getLogger(__name__)


class _EpochInputs(NamedTuple):
    previous: Epoch | None
    placements: dict[str, PlacementInputs]

    @property
    def checkpoint(self) -> TrainingCheckpoint | None:
        return self.previous.checkpoint if self.previous else None


class EpochPublisher:
    """Keeps no state between epochs, so any worker can take over from any other.

    One training run is in progress at a time. Commands that need no training are published
    meanwhile, and the run's epoch then succeeds the last of them and keeps their changes.
    """

    def __init__(self, routing: RoutingConfig, storage: StorageContainer, clock: Clock) -> None:
        self._routing = routing
        self._storage = storage
        self._clock = clock
        self._builder = EpochBuilder(storage, clock)
        self._training_lock = Lock()
        self._commit_lock = Lock()
        self._is_training_obsolete = False
        self.training_started_at: float | None = None
        """None unless a training run is in progress."""

    async def publish_epoch(self, transition: EpochTransition) -> Epoch:
        """Commit the next epoch. For a command that changes nothing, return the latest."""
        if transition.command:
            async with self._commit_lock:
                if epoch := await to_thread(self._apply_command, transition.command, transition):
                    return epoch
        async with self._training_lock:
            self._is_training_obsolete = False
            self.training_started_at = self._clock()
            try:
                return await self._train_and_publish(transition)
            finally:
                self.training_started_at = None

    def discard_training(self) -> None:
        """Make the training run in progress fail, because SQL has lost data that it has read."""
        self._is_training_obsolete = True

    def _apply_command(self, command: Command, transition: EpochTransition) -> Epoch | None:
        """Publish `command` with the models that exist, or return None if it needs training."""
        start_time = time.monotonic()
        previous, placements = self._load_inputs(command)
        if previous is None:
            return None
        if previous.has_configs({name: each.config for name, each in placements.items()}):
            return previous
        inherited = load_inherited_training(self._storage.artifacts, previous)
        placement = placements[command.placement]
        if inherited.checkpoint is None or needs_training(command, placement, inherited.results):
            return None
        training = Training(checkpoint=inherited.checkpoint, results=inherited.results)
        epoch = self._builder.build_epoch(previous, placements, training, transition)
        self._storage.epochs.publish_epoch(epoch)
        _log_epoch(epoch, time.monotonic() - start_time, fit_seconds={})
        return epoch

    async def _train_and_publish(self, transition: EpochTransition) -> Epoch:
        start_time = time.monotonic()
        # Only these may be deleted, because a later one can belong to this worker's successor.
        existing_versions = await to_thread(self._storage.artifacts.list_versions)
        inputs = await to_thread(self._load_inputs, transition.command)
        run = TrainingRun(self._storage, inputs.previous, self._routing.seed, self._clock)
        async with AsyncExitStack() as stack:
            try:
                training = await run.train_arms(inputs.placements, transition.command)
                await stack.enter_async_context(self._commit_lock)
                epoch = await to_thread(self._build_trained_epoch, inputs, training, transition)
            except Exception:
                # Otherwise every failed attempt would leave its artifacts behind.
                await self._delete_artifacts(run.saved_versions)
                raise
            # Nothing is deleted if this raises, because the commit may have succeeded regardless.
            await to_thread(self._storage.epochs.publish_epoch, epoch)

        used_versions = epoch.artifact_versions
        if inputs.previous:  # An API process may still be loading it.
            used_versions |= inputs.previous.artifact_versions
        await self._delete_artifacts(existing_versions - used_versions)
        _log_epoch(epoch, time.monotonic() - start_time, run.fit_seconds)
        if training.checkpoint != inputs.checkpoint:
            with suppress(UnavailableError):
                await self._storage.worker_status.update_status(
                    fit_seconds=run.fit_seconds_by_version
                )
        return epoch

    def _build_trained_epoch(
        self, initial_inputs: _EpochInputs, training: Training, transition: EpochTransition
    ) -> Epoch:
        inputs = self._load_inputs(transition.command)
        if self._is_training_obsolete or inputs.checkpoint != initial_inputs.checkpoint:
            raise UnavailableError(
                "The new models were discarded, because the database was restored "
                "or another worker published an epoch during training"
            )
        return self._builder.build_epoch(inputs.previous, inputs.placements, training, transition)

    def _load_inputs(self, command: Command | None) -> _EpochInputs:
        previous = self._storage.epochs.get_latest_epoch()
        placements = load_placements(self._routing, self._storage.epochs, previous, command)
        return _EpochInputs(previous=previous, placements=placements)

    async def _delete_artifacts(self, versions: Collection[str]) -> None:
        with suppress(UnavailableError):
            await to_thread(self._storage.artifacts.delete, versions)


def _log_epoch(epoch: Epoch, seconds: float, fit_seconds: Mapping[str, float]) -> None:
    allocation = epoch.plans[DEFAULT_PLACEMENT].allocation
    fields = {
        "epoch": epoch.number,
        "trigger": epoch.trigger,
        "seconds": seconds,
        "fit_seconds": fit_seconds,
        "shares": allocation.shares,
    }
    logger.info(
        "Epoch %d (%s, built in %.1f s): %s",
        epoch.number,
        epoch.trigger,
        seconds,
        allocation.reason,
        extra={"fields": fields},
    )

    failures: dict[str, str] = {}
    for plan in epoch.plans.values():
        failures.update(plan.failures)
    for arm, failure in failures.items():
        logger.warning("Arm %s could not be fitted, and keeps any previous model: %s", arm, failure)
