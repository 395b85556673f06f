import pytest

from armlane.errors import InputError
from armlane.settings import Settings
from armlane.storage.sql.engines import get_sqlite_path, resolve_database_url


def test_default_database_is_file_in_data_directory(tmp_path):
    url = resolve_database_url(Settings(data_dir=tmp_path))
    assert get_sqlite_path(url) == tmp_path / "armlane.db"


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2"])
def test_postgresql_urls_use_psycopg(scheme):
    url = resolve_database_url(Settings(database_url=f"{scheme}://user@localhost/shop"))
    assert url.drivername == "postgresql+psycopg"
    assert get_sqlite_path(url) is None


@pytest.mark.parametrize(
    "database_url",
    [
        "secret",
        "mysql://user:secret@localhost/shop",
        "postgresql://user:secret@localhost:port/shop",
        "sqlite://",
        "sqlite:///:memory:",
    ],
)
def test_unsupported_url_is_rejected_without_revealing_it(database_url):
    with pytest.raises(InputError, match="database_url") as error:
        resolve_database_url(Settings(database_url=database_url))
    assert "secret" not in str(error.value)
