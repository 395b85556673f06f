"""`armlane backup`, `armlane restore` and `armlane rotate-keys`."""

from collections.abc import Mapping
from pathlib import Path

from armlane.settings import Settings
from armlane.storage.api_keys import KEYS_FILENAME, finish_key_rotation, start_key_rotation
from armlane.storage.sql.backup import create_backup, restore_backup

_TABLE_LABELS = {
    "feedback": "events",
    "imported_interactions": "imported user histories",
    "imported": "imported rows",
    "items": "items",
    "impressions": "impressions",
    "served": "impressions",
    "epochs": "epochs",
}
"""A backup keeps its source's schema, so this includes the table names before revision 0003."""


def back_up_database(settings: Settings, path: Path) -> None:
    row_counts = create_backup(settings, path)
    print(f"Wrote {_describe_row_counts(row_counts)} to {path}. It contains no keys.")


def restore_database(settings: Settings, path: Path) -> None:
    row_counts = restore_backup(settings, path)
    print(f"Restored {_describe_row_counts(row_counts)}. The worker retrains when it starts.")


def generate_new_keys(settings: Settings) -> None:
    start_key_rotation(settings)
    print(
        f"New keys are in {settings.data_dir / KEYS_FILENAME}. The previous keys are still valid."
    )
    print("Restart the service, give its clients the new keys, and run this again with --finish.")


def revoke_previous_keys(settings: Settings) -> None:
    finish_key_rotation(settings)
    print("The previous keys stop working when the service restarts.")


def _describe_row_counts(row_counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{row_counts[table]:,} {label}"
        for table, label in _TABLE_LABELS.items()
        if table in row_counts
    )
