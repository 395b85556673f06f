"""Deletes the records whose retention period has ended."""

import logging

from armlane.errors import UnavailableError
from armlane.lifecycle.epoch import Epoch
from armlane.settings import Settings
from armlane.storage.container import StorageContainer
from armlane.storage.sql.sqlite_purge import purge_files

logger = logging.getLogger(__name__)

SECONDS_PER_DAY = 86400
ERASURE_RETENTION_SECONDS = SECONDS_PER_DAY
"""How long the log keeps an erasure, for processes that still serve an earlier snapshot."""


def delete_expired_records(
    settings: Settings, storage: StorageContainer, current_epoch: Epoch, now: float
) -> None:
    if settings.retention_days:
        window_seconds = settings.attribution_windows.get_longest_window_seconds("click")
        retention_seconds = max(settings.retention_days * SECONDS_PER_DAY, window_seconds)
        storage.metrics.prune_impressions(now - retention_seconds, current_epoch)

    if ended_epoch_number := storage.epochs.get_last_ended_epoch(now - ERASURE_RETENTION_SECONDS):
        ended_epoch = storage.epochs.get_epoch(ended_epoch_number)
        storage.users.delete_erasures(ended_epoch.checkpoint.log_sequence)

    try:
        purge_files(storage.database)
    except UnavailableError as error:
        # A VACUUM that lacks disk space must not stop the epochs.
        logger.warning("Erased rows stay in SQLite's files until the next epoch: %s", error)
