import os
from contextlib import closing

import pytest

from armlane.errors import InputError, UnavailableError
from armlane.settings import Settings
from armlane.storage.sql import backup
from armlane.storage.sql.backup import create_backup, restore_backup
from armlane.storage.sql.counters import Counter
from armlane.storage.sql.database import Database
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.migration import get_latest_revision
from tests.harness.records import make_event
from tests.stored.archives import STORED_REVISIONS, extract_installation


@pytest.fixture
def backup_path(tmp_path):
    return tmp_path / "shop.backup"


@pytest.fixture
def target_settings(tmp_path):
    return Settings(data_dir=tmp_path / "target")


def test_restored_database_continues_log(events, settings, target_settings, backup_path):
    events.append_events([make_event("a"), make_event("b")])
    assert create_backup(settings, backup_path)["feedback"] == 2
    assert restore_backup(target_settings, backup_path)["feedback"] == 2
    with closing(Database.open(target_settings)) as target:
        result = EventRepository(target).append_events([make_event("b"), make_event("c")])
    assert result.is_new == [False, True]
    assert result.changes.after_sequence == 2


def test_restored_database_has_own_installation_id(
    database, settings, target_settings, backup_path
):
    create_backup(settings, backup_path)
    restore_backup(target_settings, backup_path)
    with closing(Database.open(target_settings)) as target:
        target_id = target.read_counter(Counter.INSTALLATION_ID)
    assert target_id != database.read_counter(Counter.INSTALLATION_ID)


def test_restore_into_used_database_changes_nothing(events, settings, backup_path):
    events.append_events([make_event("a")])
    create_backup(settings, backup_path)
    events.append_events([make_event("b")])
    with pytest.raises(InputError, match="in use: table 'feedback' has rows"):
        restore_backup(settings, backup_path)
    assert events.get_latest_sequence() == 2


@pytest.mark.parametrize("revision", STORED_REVISIONS)
def test_backup_keeps_earlier_schema_and_leaves_source_unchanged(revision, tmp_path, backup_path):
    extract_installation(revision, tmp_path)
    source_path = tmp_path / "armlane-data/armlane.db"
    header_size = 100  # opening a SQLite file can change the counters in its header
    original_content = source_path.read_bytes()[header_size:]

    create_backup(Settings(data_dir=source_path.parent), backup_path)

    assert source_path.read_bytes()[header_size:] == original_content
    backup_settings = Settings(database_url=f"sqlite:///{backup_path}")
    with closing(Database.open_unmigrated(backup_settings)) as backup:
        assert backup.read_revision() == revision


def test_restore_does_not_migrate_backup_file(settings, tmp_path):
    extract_installation("0002", tmp_path)
    path = tmp_path / "armlane.backup"
    original_content = path.read_bytes()
    assert restore_backup(settings, path)["epochs"] == 15
    assert path.read_bytes() == original_content


def test_backup_of_unused_directory_is_rejected(target_settings, backup_path):
    with pytest.raises(InputError, match="There is no data"):
        create_backup(target_settings, backup_path)


def test_backup_does_not_overwrite_file(target_settings, backup_path):
    Database.open(target_settings).close()
    backup_path.write_text("important")
    with pytest.raises(InputError, match="must be a new file"):
        create_backup(target_settings, backup_path)


def test_restore_from_open_database_file_is_rejected(target_settings, tmp_path):
    source_settings = Settings(data_dir=tmp_path / "source")
    with (
        closing(Database.open(source_settings)) as source,
        source.connect(),
        pytest.raises(InputError, match="in use"),
    ):
        restore_backup(target_settings, tmp_path / "source/armlane.db")


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        pytest.param(lambda _: b"user,item\n", "not a complete", id="csv"),
        pytest.param(lambda _: b"", "not a complete", id="empty"),
        pytest.param(lambda data: data[: len(data) // 2], "not a complete", id="truncated"),
        pytest.param(
            lambda data: data.replace(get_latest_revision().encode(), b"9999"),
            "newer release",
            id="newer_schema",
        ),
    ],
)
def test_invalid_backup_is_rejected(corrupt, expected_message, target_settings, backup_path):
    Database.open(target_settings).close()
    create_backup(target_settings, backup_path)
    backup_path.write_bytes(corrupt(backup_path.read_bytes()))
    with pytest.raises(InputError, match=expected_message):
        restore_backup(target_settings, backup_path)


def test_damaged_copy_is_not_renamed(database, settings, backup_path, monkeypatch):
    write_copy = backup._write_copy

    def write_truncated_copy(source, path):
        row_counts = write_copy(source, path)
        os.truncate(path, path.stat().st_size // 2)
        return row_counts

    monkeypatch.setattr(backup, "_write_copy", write_truncated_copy)
    with pytest.raises(UnavailableError, match="was not written"):
        create_backup(settings, backup_path)
    assert not backup_path.exists()


def test_restore_into_directory_with_url_syntax_in_name(events, settings, backup_path, tmp_path):
    events.append_events([make_event("a")])
    create_backup(settings, backup_path)
    target_settings = Settings(data_dir=tmp_path / "shop%41?mode=ro#1")
    restore_backup(target_settings, backup_path)
    with closing(Database.open_existing(target_settings)) as target:
        assert EventRepository(target).get_latest_sequence() == 1
