"""Decides when an epoch ends without a request from an administrator."""

from armlane.common.clock import Clock
from armlane.data.snapshot import Snapshot
from armlane.lifecycle.epoch import Epoch, Trigger
from armlane.settings import Settings
from armlane.storage.container import StorageContainer
from armlane_worker.epoch_loader import load_placements

ARTIFACT_CHECK_SECONDS = 5
"""How often the current epoch's artifacts are validated."""


class TriggerDetector:
    def __init__(self, settings: Settings, storage: StorageContainer, clock: Clock) -> None:
        self._settings = settings
        self._storage = storage
        self._clock = clock
        self._artifacts_checked_at: float | None = None
        self._epoch_matching_settings: Epoch | None = None

    def detect_trigger(self, epoch: Epoch | None) -> Trigger | None:
        """Return why `epoch` must end, or None if it can continue. It blocks on storage."""
        if epoch is None:
            return "start"
        if self._has_invalid_artifacts(epoch):
            return "repair"
        if self._differs_from_settings(epoch):
            return "settings"
        if self._storage.imports.get_latest_import_id() > epoch.checkpoint.last_import_id:
            return "import"
        event_count = self._storage.events.get_latest_sequence() - epoch.checkpoint.log_sequence
        if 0 < self._settings.epoch_events <= event_count:
            return "events"
        if 0 < self._settings.epoch_seconds <= self._clock() - epoch.trained_at:
            return "timer"
        return None

    def _has_invalid_artifacts(self, epoch: Epoch) -> bool:
        now = self._clock()
        checked_at = self._artifacts_checked_at
        # The lower bound keeps a clock that is set back from postponing the check.
        if checked_at is not None and 0 <= now - checked_at < ARTIFACT_CHECK_SECONDS:
            return False
        versions = epoch.artifact_versions
        if self._storage.artifacts.filter_valid_versions(versions) != versions:
            return True
        self._artifacts_checked_at = now
        return False

    def _differs_from_settings(self, epoch: Epoch) -> bool:
        # A process's settings never change, so each epoch is compared until it matches once.
        if epoch == self._epoch_matching_settings:
            return False
        placements = load_placements(self._settings.routing, self._storage.epochs, epoch)
        if not epoch.has_configs({name: each.config for name, each in placements.items()}):
            return True
        if self._has_untrained_arms(epoch):
            return True
        self._epoch_matching_settings = epoch
        return False

    def _has_untrained_arms(self, epoch: Epoch) -> bool:
        """A command publishes new settings without waiting for the arms that they add."""
        if all(
            arm in plan.models or arm in plan.failures
            for plan in epoch.plans.values()
            for arm in plan.config.arm_specs
        ):
            return False
        snapshot = self._storage.artifacts.load(epoch.checkpoint.snapshot_version, Snapshot)
        return bool(snapshot.item_ids)
