from contextlib import closing

import pytest

from armlane.storage.sql.database import Database
from armlane.storage.sql.engines import create_sqlite_url


def test_restored_backup_exports_the_same_feedback(run_command, write_table):
    run_command("import", write_table([("1", "a", 5), ("2", "a", 3)]))

    run_command("backup", "shop.backup")
    run_command("restore", "shop.backup", "--data-dir", "restored")

    restored_feedback = run_command("export", "feedback", "--data-dir", "restored").out
    assert restored_feedback == run_command("export", "feedback").out
    assert len(restored_feedback.splitlines()) == 3


def test_backup_reports_its_row_counts(run_command, write_table):
    run_command("import", write_table([("1", "a", 5), ("2", "a", 3)]))

    output = run_command("backup", "shop.backup")

    assert "0 events, 2 imported user histories, 0 items, 0 impressions, 0 epochs" in output.out


@pytest.mark.parametrize("revision", ["0001", "0002"])
def test_backup_before_an_upgrade_reports_its_row_counts(run_command, tmp_path, revision):
    with closing(Database(create_sqlite_url(tmp_path / "armlane.db"))) as database:
        database.migrate(revision)

    output = run_command("backup", "shop.backup", "--data-dir", tmp_path)

    assert "0 events, 0 imported rows, 0 items, 0 impressions, 0 epochs" in output.out
