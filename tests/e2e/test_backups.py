"""`armlane backup` and `armlane restore`."""

import stat

from tests.harness.database import import_clustered_ratings
from tests.harness.installation import Installation, make_click

USER_IDS = [f"u{index}" for index in range(40)]


def make_repeatable_clicks(recommendations):
    return [make_click(each, event_id=each["user_id"]) for each in recommendations]


def test_backup_of_running_service_resumes_on_other_database_backend(deployed, postgres, tmp_path):
    deployed.settings["arms"] = "mf,popularity"
    import_clustered_ratings(deployed)
    server = deployed.serve()
    server.put_items("i1", title="Lamp")
    recommendations = server.recommend_all(USER_IDS)
    server.send_feedback(make_repeatable_clicks(recommendations[:10]))
    expected_arms = server.get_stats()["arms"]
    expected_feedback = deployed.export_rows("feedback")
    backup_path = tmp_path / "shop.backup"

    deployed.run("backup", backup_path)

    is_sqlite_source = deployed.settings["database_url"].startswith("sqlite")
    target_url = postgres.create_database() if is_sqlite_source else None
    target_settings = deployed.settings | {"database_url": target_url}
    target_directory = tmp_path / "target"
    target_directory.mkdir()
    with Installation(target_directory, **target_settings) as target:
        target.run("restore", backup_path)
        server = target.serve()
        assert server.get_stats()["arms"] == expected_arms
        assert target.export_rows("feedback") == expected_feedback

        # The first of these events is in the backup, and the second is new.
        receipt = server.send_feedback(make_repeatable_clicks(recommendations[9:11]))
        assert receipt["duplicates"] == 1
        assert receipt["attributed"] == 1
        assert server.get_total("hits") == 11


def test_backup_file_is_private(embedded):
    import_clustered_ratings(embedded)
    embedded.run("backup", "shop.backup")
    assert stat.S_IMODE((embedded.directory / "shop.backup").stat().st_mode) == 0o600


def test_restore_into_used_database_exits_with_usage_error(embedded):
    import_clustered_ratings(embedded)
    embedded.run("backup", "shop.backup")
    assert "in use" in embedded.run("restore", "shop.backup", expected_status=2).stderr
