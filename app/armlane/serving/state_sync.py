"""Keeps a process's serving state current, and keeps the last one while storage is unavailable."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf

from numpy.random import Generator

from armlane.arms.base import Model
from armlane.data.events import ChangeBatch
from armlane.data.snapshot import Snapshot
from armlane.errors import ArmlaneError, UnavailableError
from armlane.lifecycle.epoch import Epoch
from armlane.ranking.item_bandit import ItemBandit
from armlane.serving.serving_state import ServingState
from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.storage.container import StorageContainer
from armlane.storage.redis.routing_cache import Watermarks

logger = logging.getLogger(__name__)

SYNC_TIMEOUT_SECONDS = 2.0
"""How long a request waits for the state to catch up before it is answered from a stale one."""


class StateSynchroniser:
    """Requests compare the state with the watermarks in Redis, and a periodic poll reads SQL."""

    def __init__(self, storage: StorageContainer, rng: Generator) -> None:
        self._storage = storage
        self._rng = rng
        self._state: ServingState | None = None
        self._epoch_lock = asyncio.Lock()
        self._log_lock = asyncio.Lock()
        self._prefetch_task: asyncio.Task[None] | None = None
        self._is_lagging = False
        """Whether catching up has failed since the last poll. If so, requests do not attempt it."""
        self._needs_reload = False
        """Whether the state may hold changes that SQL has lost, in a restore or a failover."""

    @property
    def cached_state(self) -> ServingState:
        """The state in memory, which may lack the latest changes of other processes."""
        if self._state is None:
            raise UnavailableError("No epoch has been loaded yet; check that a worker is running")
        return self._state

    async def get_current_state(self) -> ServingState:
        """Return a state with every change that any process acknowledged before this call.

        An epoch that is published but not yet required is loaded in the background.
        """
        try:
            watermarks = await self._storage.routing_cache.get_watermarks()
        except UnavailableError:
            return self.cached_state
        if self._is_lagging:
            return self.cached_state

        if watermarks.published_epoch > self._epoch_number and self._prefetch_task is None:
            self._prefetch_task = asyncio.create_task(self._prefetch_epoch())
        if self._is_behind(watermarks):
            try:
                # Shielded, so that a slow load still completes for later requests.
                catch_up = asyncio.shield(self._catch_up(watermarks))
                await asyncio.wait_for(catch_up, SYNC_TIMEOUT_SECONDS)
            except TimeoutError:
                self._is_lagging = True
        return self.cached_state

    async def publish_changes(self, changes: ChangeBatch) -> None:
        """Apply changes that this process has committed, and notify the other processes."""
        if self._state is not None:
            self._state.apply_changes(changes)
        await self.publish_log_sequence(changes.through_sequence)

    async def publish_log_sequence(self, log_sequence: int) -> None:
        # Without Redis, each process finds the changes at its next poll.
        with suppress(UnavailableError):
            await self._storage.routing_cache.advance_log_sequence(log_sequence)

    async def require_epoch(self, epoch: Epoch) -> None:
        """Serve `epoch` or a later one, and stop every process from serving an earlier one."""
        await self._switch_to_latest_epoch()
        await self._storage.routing_cache.advance_required_epoch(epoch.number)

    async def poll_database(self) -> None:
        """Synchronise with SQL, which is authoritative whatever this process or Redis holds."""
        try:
            await self._detect_lost_changes()
            await self._follow_log(inf)
            await self._switch_to_latest_epoch()
            self._is_lagging = False
            if state := self._state:
                await asyncio.to_thread(self._load_missing_models, state.epoch, state.models)
        finally:
            await self._storage.redis.probe()

    @property
    def _epoch_number(self) -> int:
        return 0 if self._state is None else self._state.epoch.number

    def _is_behind(self, watermarks: Watermarks) -> bool:
        return (
            self._state is None
            or self._state.epoch.number < watermarks.required_epoch
            or self._state.log_sequence < watermarks.log_sequence
        )

    async def _detect_lost_changes(self) -> None:
        state = self._state
        if state is None:
            return
        applied_sequence = state.log_sequence
        try:
            latest_sequence = await asyncio.to_thread(self._storage.events.get_latest_sequence)
        except UnavailableError:
            # If the outage loses commits, new ones can reuse their numbers before the next poll.
            self._needs_reload = True
            raise
        if latest_sequence < applied_sequence:
            self._needs_reload = True
            # The state follows the log meanwhile, as the artifacts may have to be rebuilt first.
            state.log_sequence = latest_sequence

    async def _prefetch_epoch(self) -> None:
        try:
            with self._mark_lagging_on_error():
                await self._switch_to_latest_epoch()
        finally:
            self._prefetch_task = None

    async def _catch_up(self, watermarks: Watermarks) -> None:
        with self._mark_lagging_on_error():
            if self._state is None or self._epoch_number < watermarks.required_epoch:
                await self._switch_to_latest_epoch()
            await self._follow_log(watermarks.log_sequence)

    @contextmanager
    def _mark_lagging_on_error(self) -> Iterator[None]:
        try:
            yield
        except ArmlaneError as error:
            logger.warning("Serving without the latest changes: %s", error)
            self._is_lagging = True

    async def _follow_log(self, target_sequence: float) -> None:
        async with self._log_lock:
            if self._state is not None:
                await self._apply_log(self._state, target_sequence)

    async def _apply_log(self, state: ServingState, target_sequence: float) -> None:
        """Advance `state` to `target_sequence`, or to the end of the log if that comes first."""
        # If `publish_changes` advances the state during the read, the state rejects the
        # overlapping batch, and the rest is read again.
        while state.log_sequence < target_sequence:
            changes = await asyncio.to_thread(self._storage.events.get_changes, state.log_sequence)
            state.apply_changes(changes)
            target_sequence = min(target_sequence, changes.through_sequence)

    async def _switch_to_latest_epoch(self) -> None:
        async with self._epoch_lock:
            # It is read under the lock, so an earlier epoch than the state's means a restore.
            epoch = await asyncio.to_thread(self._storage.epochs.get_latest_epoch)
            state = None if self._needs_reload else self._state
            if epoch is None or (state and epoch == state.epoch):
                return
            if state and _is_amendment(epoch, state.epoch):
                await self._amend_state(state, epoch)
            else:
                await self._replace_state(epoch)

    async def _amend_state(self, state: ServingState, epoch: Epoch) -> None:
        """Keep the applied changes, because replaying them would delay a pin."""
        models = {
            version: state.models[version]
            for version in epoch.artifact_versions.intersection(state.models)
        }
        with suppress(CorruptArtifactError):
            await asyncio.to_thread(self._load_missing_models, epoch, models)
        state.switch_epoch(epoch, models)

    async def _replace_state(self, epoch: Epoch) -> None:
        state = await asyncio.to_thread(self._load_state, epoch)
        async with self._log_lock:
            if self._state is not None:
                # The serving state may have advanced during the load.
                await self._apply_log(state, self._state.log_sequence)
            self._state = state
            self._needs_reload = False

    def _load_state(self, epoch: Epoch) -> ServingState:
        artifacts = self._storage.artifacts
        state = ServingState(
            epoch=epoch,
            snapshot=artifacts.load(epoch.checkpoint.snapshot_version, Snapshot),
            item_bandit=artifacts.load(epoch.checkpoint.item_bandit_version, ItemBandit),
            models={},
            rng=self._rng,
        )
        # Each poll retries the corrupt models, and reports them.
        with suppress(CorruptArtifactError):
            self._load_missing_models(epoch, state.models)
        state.rules.apply_changes(self._storage.rules.list_latest_changes(after=0))
        state.apply_changes(self._storage.events.get_changes(state.log_sequence))
        return state

    def _load_missing_models(self, epoch: Epoch, models: dict[str, Model]) -> None:
        """Add every intact model, then raise if any is corrupt. Only that arm falls back."""
        corruption_error = None
        for plan in epoch.plans.values():
            for arm, version in plan.models.items():
                if version in models:
                    continue
                try:
                    models[version] = self._storage.artifacts.load_model(
                        version, plan.config.arm_specs[arm], plan.member_models.get(arm, ())
                    )
                except CorruptArtifactError as error:
                    corruption_error = error
        if corruption_error is not None:
            raise corruption_error


def _is_amendment(epoch: Epoch, previous: Epoch) -> bool:
    """Return whether `epoch` succeeds `previous` without retraining, as after a command."""
    return epoch.number > previous.number and epoch.checkpoint == previous.checkpoint
