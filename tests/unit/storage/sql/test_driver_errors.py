import sqlite3
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from armlane.errors import UnavailableError, UnstorableError
from armlane.storage.sql.database import Database
from armlane.storage.sql.driver_errors import translate_error
from armlane.storage.sql.engines import create_sqlite_url

INSERT = "INSERT INTO numbers VALUES (?)"


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (psycopg.OperationalError(), UnavailableError),
        (psycopg.errors.ConnectionTimeout(), UnavailableError),
        (psycopg.errors.AdminShutdown(), UnavailableError),
        (psycopg.errors.DataCorrupted(), UnavailableError),
        (psycopg.errors.DeadlockDetected(), UnavailableError),
        (psycopg.errors.DiskFull(), UnavailableError),
        (psycopg.errors.IdleInTransactionSessionTimeout(), UnavailableError),
        (psycopg.errors.InsufficientPrivilege(), UnavailableError),
        (psycopg.errors.ProtocolViolation(), UnavailableError),
        (psycopg.errors.ReadOnlySqlTransaction(), UnavailableError),
        (psycopg.DataError(), UnstorableError),
        (psycopg.errors.NotNullViolation(), UnstorableError),
        (psycopg.errors.NumericValueOutOfRange(), UnstorableError),
        (psycopg.errors.ProgramLimitExceeded(), UnstorableError),
        (psycopg.InterfaceError(), type(None)),
        (psycopg.errors.FeatureNotSupported(), type(None)),
        (psycopg.errors.InFailedSqlTransaction(), type(None)),
        (psycopg.errors.UndefinedColumn(), type(None)),
    ],
    ids=lambda value: getattr(value, "__name__", type(value).__name__),
)
def test_postgresql_error_is_translated_by_remedy(error, expected_type):
    assert type(translate_error(sa.exc.DBAPIError(None, None, error))) is expected_type


@pytest.mark.parametrize(
    ("pragma", "statement", "value", "expected_type"),
    [
        pytest.param("query_only=ON", INSERT, 1, UnavailableError, id="read_only"),
        pytest.param("max_page_count=1", INSERT, "x" * 9000, UnavailableError, id="full"),
        pytest.param("optimize", INSERT, None, UnstorableError, id="constraint"),
        pytest.param("optimize", INSERT, 1 << 64, UnstorableError, id="overflow"),
        pytest.param("optimize", INSERT, "\ud800", UnstorableError, id="surrogate"),
        pytest.param("optimize", "SELECT absent, ?", 1, sa.exc.OperationalError, id="bug"),
    ],
)
def test_sqlite_error_is_translated_by_remedy(tmp_path, pragma, statement, value, expected_type):
    path = tmp_path / "numbers.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE numbers (number NOT NULL)")

    def execute_statement(database):
        with database.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA {pragma}")
            connection.exec_driver_sql(statement, (value,))

    with closing(Database(create_sqlite_url(path))) as database, pytest.raises(expected_type):
        execute_statement(database)


def test_corrupt_sqlite_file_is_unavailable(tmp_path):
    path = tmp_path / "corrupt.db"
    path.write_bytes(b"x" * 4096)
    with closing(Database(create_sqlite_url(path))) as database, pytest.raises(UnavailableError):
        database.read_revision()
