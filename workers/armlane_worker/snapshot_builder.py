"""Updates the snapshot and the item bandit with what SQL has gained since the last checkpoint."""

from collections.abc import Callable
from itertools import chain

from armlane.common.clock import Clock
from armlane.data.id_index import IdIndex
from armlane.data.snapshot import Snapshot
from armlane.lifecycle.epoch import TrainingCheckpoint
from armlane.ranking.item_bandit import ItemBandit
from armlane.storage.container import StorageContainer

IMPRESSION_DELAY_SECONDS = 10
"""Impressions this recent may still be queued in Redis, so the next checkpoint reads them again."""

_INITIAL_CHECKPOINT = TrainingCheckpoint(
    snapshot_version="",
    item_bandit_version="",
    log_sequence=0,
    last_import_id=0,
    impressions_until=0,
)


class SnapshotBuilder:
    def __init__(self, storage: StorageContainer, clock: Clock) -> None:
        self._storage = storage
        self._clock = clock

    def build_checkpoint(
        self,
        previous: TrainingCheckpoint | None,
        epoch_number: int,
        on_saved: Callable[[str], None],
    ) -> TrainingCheckpoint:
        """Extend `previous`, or read all of SQL without it. `on_saved` gets each new version."""
        artifacts = self._storage.artifacts
        if previous is None:
            previous = _INITIAL_CHECKPOINT
            snapshot = Snapshot.empty()
            item_bandit = ItemBandit.empty()
        else:
            snapshot = artifacts.load(previous.snapshot_version, Snapshot)
            item_bandit = artifacts.load(previous.item_bandit_version, ItemBandit)

        impressions_until = self._clock() - IMPRESSION_DELAY_SECONDS
        # Read in this order, an erasure that preceded an import cannot be applied after it.
        last_import_id = self._storage.imports.get_latest_import_id()
        log_sequence = self._storage.events.get_latest_sequence()

        snapshot = self._extend_snapshot(snapshot, previous, last_import_id, log_sequence)
        snapshot = snapshot.hide_orphaned_items()
        for counts in self._storage.impressions.stream_candidate_counts(
            IdIndex(snapshot.item_ids),
            start_time=previous.impressions_until,
            end_time=impressions_until,
            after_sequence=previous.log_sequence,
            through_sequence=log_sequence,
        ):
            item_bandit = item_bandit.update(counts)

        snapshot_version = artifacts.save(snapshot, epoch_number, "snapshot")
        on_saved(snapshot_version)
        item_bandit_version = artifacts.save(item_bandit, epoch_number, "item_bandit")
        on_saved(item_bandit_version)
        return TrainingCheckpoint(
            snapshot_version=snapshot_version,
            item_bandit_version=item_bandit_version,
            log_sequence=log_sequence,
            last_import_id=last_import_id,
            impressions_until=impressions_until,
        )

    def _extend_snapshot(
        self,
        snapshot: Snapshot,
        previous: TrainingCheckpoint,
        last_import_id: int,
        log_sequence: int,
    ) -> Snapshot:
        storage = self._storage
        item_records = storage.items.list_changed_items(previous.log_sequence)
        erased_hashes = storage.events.list_erased_user_hashes(previous.log_sequence, log_sequence)

        # Imported rows precede all feedback, so the whole history of their users is read again.
        imported_users = []
        if last_import_id != previous.last_import_id:
            imported_users = storage.imports.list_imported_users(previous.last_import_id)
        if imported_users:
            snapshot = snapshot.drop_feedback(imported_users)

        interaction_chunks = chain(
            storage.events.stream_user_interactions(imported_users, previous.log_sequence),
            storage.events.stream_interactions(previous.log_sequence, log_sequence),
        )
        return snapshot.extend(
            event_batches=storage.imports.stream_user_events(imported_users),
            interaction_chunks=interaction_chunks,
            item_records=item_records,
            erased_user_hashes=erased_hashes,
            assignment_ids=storage.events.list_assignment_ids(previous.log_sequence, log_sequence),
            impression_chunks=storage.impressions.stream_shown_items(previous.impressions_until),
        )
