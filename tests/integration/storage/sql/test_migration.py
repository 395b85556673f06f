"""The migrations, on empty databases and on those that earlier releases stored."""

import json
import tracemalloc
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from armlane.errors import InputError
from armlane.reporting.builder import ReportBuilder
from armlane.reporting.off_policy import OffPolicyEvaluator
from armlane.reporting.routing import Routing
from armlane.settings import Settings
from armlane.storage.sql import schema
from armlane.storage.sql.backup import copy_database, create_backup, restore_backup
from armlane.storage.sql.database import Database
from armlane.storage.sql.engines import resolve_database_url
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.impression_repository import ImpressionRepository
from armlane.storage.sql.metric_repository import MetricRepository
from tests.harness.records import make_event
from tests.stored.archives import STORED_REVISIONS, extract_installation


def load_stored_database(revision, settings, directory):
    """Copy a stored database to the configured one without migrating it. Return `expected.json`."""
    expected = extract_installation(revision, directory)
    stored_settings = Settings(data_dir=directory / "armlane-data")
    with (
        closing(Database.open_unmigrated(stored_settings)) as source,
        closing(Database(resolve_database_url(settings))) as target,
    ):
        target.migrate(revision)
        copy_database(source, target)
    return expected


def list_schema_differences(database):
    with database.connect() as connection:
        return compare_metadata(MigrationContext.configure(connection), schema.metadata)


def approximate(value):
    """Wrap every float of a nested JSON value in `pytest.approx`."""
    if isinstance(value, dict):
        return {key: approximate(child) for key, child in value.items()}
    return pytest.approx(value) if isinstance(value, float) else value


def create_final_clock(database):
    """Return a clock that stands at the start of the last stored epoch."""
    started_at = EpochRepository(database).get_latest_epoch().started_at
    return lambda: started_at


def test_new_database_matches_schema(database):
    assert list_schema_differences(database) == []


def test_schema_of_newer_release_is_rejected(database, settings):
    with database.begin_write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="schema 9999, from a newer release"):
        Database.open(settings)


@pytest.mark.parametrize("is_restored", [False, True], ids=["in_place", "restored"])
@pytest.mark.parametrize("revision", STORED_REVISIONS)
def test_stored_database_migrates_without_loss(revision, is_restored, settings, tmp_path):
    if is_restored:
        expected = extract_installation(revision, tmp_path)
        create_backup(Settings(data_dir=tmp_path / "armlane-data"), tmp_path / "new.backup")
        restore_backup(settings, tmp_path / "new.backup")
    else:
        expected = load_stored_database(revision, settings, tmp_path)

    with closing(Database.open(settings)) as database:
        assert list_schema_differences(database) == []
        numbers = [epoch.number for epoch in EpochRepository(database).list_epochs(limit=100)]
        outcomes = list(ImpressionRepository(database).stream_outcomes())
        event_ids = [event.event_id for event in EventRepository(database).stream_events()]

    assert numbers == list(range(numbers[0], 0, -1))
    assert [(each.impression.id, each.probability, each.is_hit) for each in outcomes] == [
        (row["recommendation_id"], float(row["probability"]), row["hit"] == "1")
        for row in expected["recommendations"]
    ]
    assert all(each.impression.source_runs == [] for each in outcomes)
    assert event_ids == [
        row["event_id"] for row in expected["feedback"] if not row["event_id"].startswith("import-")
    ]


def select_stored_figures(report):
    """Return what the stored data determine, whichever method tests them."""
    arms = {
        name: [arm[key] for key in ("share", "served", "hits", "fallbacks", "users")]
        + [arm["rate"] is None, arm["lift"] is None]
        for name, arm in report["arms"].items()
    }
    holdout = report["holdout"] and [report["holdout"]["users"], report["holdout"]["other_users"]]
    keys = ("running", "last_epoch", "closed_through", "control", "segments")
    return {"arms": arms, "holdout": holdout} | {key: report[key] for key in keys}


def test_migrated_reports_equal_those_of_previous_release(settings, tmp_path):
    expected = load_stored_database("0002", settings, tmp_path)
    with closing(Database.open(settings)) as database:
        builder = ReportBuilder(settings, database, create_final_clock(database))
        for placement, responses in expected["placements"].items():
            for number, expected_report in enumerate(responses["reports"], start=1):
                report = builder.build_report(placement, number).model_dump(mode="json")
                assert report["experiment"].items() >= expected_report["experiment"].items()
                assert select_stored_figures(report) == approximate(
                    select_stored_figures(expected_report)
                )


def test_migrated_off_policy_estimates_equal_those_of_previous_release(settings, tmp_path):
    expected = load_stored_database("0002", settings, tmp_path)
    with closing(Database.open(settings)) as database:
        evaluator = OffPolicyEvaluator(settings, database, "default", create_final_clock(database))
        for arm, expected_result in expected["evaluate"].items():
            result = evaluator.evaluate(Routing.from_text(arm))
            assert approximate(expected_result) == {
                "users": result.users,
                "actual": result.actual,
                "self_normalised": result.self_normalised._asdict(),
                "doubly_robust": result.doubly_robust._asdict(),
            }


def test_migrated_user_rewards_continue_from_their_stored_totals(settings, tmp_path):
    """A purchase above the cap takes every user of an epoch to a reward of exactly 1."""
    load_stored_database("0002", settings, tmp_path)
    epoch_by_value = 14
    with closing(Database.open(settings)) as database:
        events = EventRepository(database)
        metrics = MetricRepository(database)
        purchases = [
            make_event(f"late-{impression.id}", impression.id, type="purchase", value=1000)
            for impression, _, _ in ImpressionRepository(database).stream_outcomes("default")
            if impression.epoch == epoch_by_value
        ]
        events.append_events(purchases)
        metrics.credit_hits(events.get_latest_sequence())
        counts = metrics.list_counts("default", epoch_by_value, epoch_by_value)

    arm_counts = [row for row in counts if row.user_count and row.arm not in ("holdout", "rest")]
    assert arm_counts
    for row in arm_counts:
        for statistics in (row.metrics["hit"], row.metrics["value"]):
            assert statistics.sum == pytest.approx(row.user_count)
            assert statistics.sum_squares == pytest.approx(row.user_count)


def test_migration_memory_does_not_grow_with_epoch_count(settings, tmp_path):
    load_stored_database("0002", settings, tmp_path)
    with closing(Database.open_unmigrated(settings)) as database:
        with database.begin_write() as connection:
            stored = json.loads(connection.scalar(sa.text("SELECT plans FROM epochs LIMIT 1")))
            rows = [
                {"number": number, "plans": json.dumps(stored | {"number": number})}
                for number in range(100, 3100)
            ]
            connection.execute(sa.text("INSERT INTO epochs VALUES (:number, 0, :plans)"), rows)
        stored_byte_count = sum(len(row["plans"]) for row in rows)

        tracemalloc.start()
        try:
            database.migrate()
            _, peak_byte_count = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()

        assert EpochRepository(database).get_latest_epoch().number == 3099
    assert peak_byte_count < stored_byte_count / 3
