import pytest

from armlane.api.tokens import sign_token, verify_token
from armlane.storage.api_keys import ApiKeys

KEYS = ApiKeys(api_key="api", admin_key="admin")


def test_valid_token_gives_its_subject():
    assert verify_token(KEYS, "browser", sign_token(KEYS, "browser", "adá", 60)) == "adá"


def test_expired_token_is_refused():
    assert verify_token(KEYS, "browser", sign_token(KEYS, "browser", "ada", -1)) is None


def test_browser_token_is_not_a_dashboard_session():
    assert verify_token(KEYS, "dashboard", sign_token(KEYS, "browser", "ada", 60)) is None


@pytest.mark.parametrize("key_name", ["api_key", "admin_key"])
def test_replacing_either_key_revokes_tokens(key_name):
    token = sign_token(KEYS, "browser", "ada", 60)
    new_keys = ApiKeys.model_validate(KEYS.model_dump() | {key_name: "new"})
    assert verify_token(new_keys, "browser", token) is None


def test_token_stays_valid_while_its_keys_are_spares():
    rotated_keys = ApiKeys(
        api_key="new-api", admin_key="new-admin", spare_api_key="api", spare_admin_key="admin"
    )
    assert verify_token(rotated_keys, "browser", sign_token(KEYS, "browser", "ada", 60)) == "ada"
