"""Faults and settings that only a PostgreSQL server has."""

from contextlib import closing

import pytest

from armlane.errors import InputError, UnavailableError, UnstorableError
from armlane.settings import Settings
from armlane.storage.sql import postgresql
from armlane.storage.sql.backup import create_backup
from armlane.storage.sql.database import Database
from armlane.storage.sql.engines import resolve_database_url
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.item_repository import ItemRepository
from tests.harness.postgres_faults import execute_statement, freeze_postgres, run_pgbouncer
from tests.harness.records import make_event


@pytest.fixture
def database_url(postgres):
    return postgres.create_database()


def test_read_only_server_is_unavailable_until_it_is_writable(database_url, database, events):
    alter_database = f"ALTER DATABASE {database_url.rpartition('/')[2]}"
    execute_statement(database_url, f"{alter_database} SET default_transaction_read_only = on")
    database.close()  # The setting applies to new sessions, and they keep it until they end.
    with pytest.raises(UnavailableError, match="read-only"):
        events.append_events([make_event("a")])
    writable_url = f"{database_url}?options=-c%20default_transaction_read_only%3Doff"
    execute_statement(writable_url, f"{alter_database} RESET ALL")
    assert events.append_events([make_event("a")]).is_new == [True]


def test_frozen_server_is_unavailable_until_it_resumes(
    postgres, database_url, database, monkeypatch
):
    monkeypatch.setattr(postgresql, "PING_TIMEOUT_SECONDS", 0.1)
    url = resolve_database_url(Settings(database_url=f"{database_url}?connect_timeout=2"))
    with closing(Database(url, reply_timeout_seconds=60)) as timed_database:
        events = EventRepository(timed_database)
        events.append_events([make_event("a")])
        with freeze_postgres(postgres), pytest.raises(UnavailableError):
            events.append_events([make_event("b")])
        assert events.append_events([make_event("b")]).is_new == [True]


def test_statement_without_reply_times_out(settings):
    with (
        closing(Database(resolve_database_url(settings), reply_timeout_seconds=0.5)) as database,
        pytest.raises(UnavailableError, match=r"no reply within 0\.5 seconds"),
        database.connect() as connection,
    ):
        connection.exec_driver_sql("SELECT pg_sleep(600)")


def test_database_in_another_encoding_is_refused_but_can_be_backed_up(
    database_url, tmp_path, monkeypatch
):
    name = f"{database_url.rpartition('/')[2]}_latin1"
    execute_statement(
        database_url, f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
    )
    settings = Settings(database_url=f"{database_url}_latin1")
    with pytest.raises(InputError, match="encoding LATIN1; expected UTF8"):
        Database.open(settings)

    monkeypatch.setattr("armlane.storage.sql.database.require_utf8", lambda connection: None)
    with closing(Database.open(settings)) as database:
        EventRepository(database).append_events([make_event("a", user_id="Zoë")])
    monkeypatch.undo()
    assert create_backup(settings, tmp_path / "shop.backup")["feedback"] == 1


def test_oversized_index_row_is_unstorable(items, rng):
    with pytest.raises(UnstorableError, match="index row"):
        items.upsert_items([{"item_id": rng.bytes(3000).hex()}])


def test_repeated_statements_work_through_pgbouncer(database_url, tmp_path):
    with run_pgbouncer(database_url) as pooled_url:
        settings = Settings(database_url=pooled_url)
        with closing(Database.open(settings)) as database:
            for number in range(10):  # psycopg would prepare a statement on its sixth execution
                EventRepository(database).append_events([make_event(str(number))])
                ItemRepository(database).upsert_items([{"item_id": str(number)}])
            assert len(EventRepository(database).get_changes(after=0).items) == 10
        assert create_backup(settings, tmp_path / "shop.backup")["feedback"] == 10
