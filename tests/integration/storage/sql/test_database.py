import pytest

from armlane.errors import InputError
from armlane.storage.sql.counters import Counter, increment_counter, read_counter
from armlane.storage.sql.database import Database


def test_failed_transaction_is_rolled_back(database):
    def increment_and_fail():
        with database.begin_write() as connection:
            increment_counter(connection, Counter.LOG_SEQUENCE, 5)
            raise RuntimeError

    with pytest.raises(RuntimeError):
        increment_and_fail()
    assert database.read_counter(Counter.LOG_SEQUENCE) == 0


def test_snapshot_does_not_see_later_commit(database):
    with database.begin_snapshot() as snapshot:
        assert read_counter(snapshot, Counter.LOG_SEQUENCE) == 0
        with database.begin_write() as connection:
            increment_counter(connection, Counter.LOG_SEQUENCE, 5)
        assert read_counter(snapshot, Counter.LOG_SEQUENCE) == 0
    assert database.read_counter(Counter.LOG_SEQUENCE) == 5


def test_open_existing_rejects_unused_database(settings, tmp_path):
    with pytest.raises(InputError, match="There is no data"):
        Database.open_existing(settings)
    assert not (tmp_path / "armlane.db").exists()
