import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from armlane.errors import InputError
from armlane.settings import Settings
from armlane.storage.api_keys import (
    ApiKeys,
    finish_key_rotation,
    load_existing_key,
    load_keys,
    start_key_rotation,
)


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "data")


def test_generated_keys_are_distinct_and_stable(settings):
    keys = load_keys(settings)
    assert keys.api_key != keys.admin_key
    assert load_keys(settings) == keys


def test_keys_file_is_private_and_leaves_no_temporary_file(settings):
    load_keys(settings)
    start_key_rotation(settings)
    [path] = settings.data_dir.iterdir()
    assert path.name == "keys.json"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_concurrent_loads_generate_one_set_of_keys(settings):
    with ThreadPoolExecutor(8) as pool:
        admin_keys = {keys.admin_key for keys in pool.map(load_keys, [settings] * 8)}
    assert len(admin_keys) == 1


def test_configured_key_replaces_stored_key_and_its_spare(settings):
    original_keys = load_keys(settings)
    start_key_rotation(settings)
    keys = load_keys(Settings(data_dir=settings.data_dir, api_key="configured"))
    assert keys.keys_by_role["api"] == [b"configured"]
    assert keys.spare_admin_key == original_keys.admin_key


def test_fully_configured_keys_create_no_file(tmp_path):
    load_keys(Settings(data_dir=tmp_path, api_key="a", admin_key="b"))
    assert not (tmp_path / "keys.json").exists()


@pytest.mark.parametrize(
    ("key", "expected_role"),
    [(b"a", "api"), (b"b", "admin"), (b"c", "api"), (b"d", "admin"), (b"e", None), (b"", None)],
)
def test_key_grants_its_role(key, expected_role):
    keys = ApiKeys(api_key="a", admin_key="b", spare_api_key="c", spare_admin_key="d")
    assert keys.get_role(key) == expected_role


def test_repr_omits_keys(settings):
    keys = load_keys(settings)
    assert keys.api_key not in repr(keys)
    assert keys.admin_key not in repr(keys)


def test_incomplete_keys_file_is_rejected(tmp_path):
    (tmp_path / "keys.json").write_text('{"api_key": "a"}')
    with pytest.raises(InputError, match="does not contain both"):
        load_keys(Settings(data_dir=tmp_path))


def test_load_existing_key_reads_stored_key(settings):
    keys = load_keys(settings)
    assert load_existing_key(settings, "api_key") == keys.api_key
    assert load_existing_key(settings, "admin_key") == keys.admin_key


def test_load_existing_key_generates_nothing(settings):
    with pytest.raises(InputError, match="ARMLANE_ADMIN_KEY"):
        load_existing_key(settings, "admin_key")
    assert not settings.data_dir.exists()


def test_second_rotation_is_rejected_until_first_is_finished(settings):
    load_keys(settings)
    start_key_rotation(settings)
    with pytest.raises(InputError, match="--finish"):
        start_key_rotation(settings)


def test_finishing_without_rotation_is_rejected(settings):
    load_keys(settings)
    with pytest.raises(InputError, match="no rotation to finish"):
        finish_key_rotation(settings)


def test_configured_keys_cannot_be_rotated(tmp_path):
    with pytest.raises(InputError, match="api_key comes from the settings"):
        start_key_rotation(Settings(data_dir=tmp_path, api_key="configured"))
