"""API keys: taken from the settings, or generated once and stored in the data directory."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from hmac import compare_digest
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from armlane.errors import InputError
from armlane.settings import Settings

KEYS_FILENAME = "keys.json"
KEY_BYTE_COUNT = 24

type Role = Literal["admin", "api"]
type KeyName = Literal["api_key", "admin_key"]

_PRIMARY_KEY_NAMES = ("admin_key", "api_key")


class ApiKeys(BaseModel):
    """The primary keys, and the spare keys that are also accepted during a rotation."""

    api_key: str = Field(min_length=1, repr=False)
    admin_key: str = Field(min_length=1, repr=False)
    spare_api_key: str | None = Field(None, min_length=1, repr=False)
    spare_admin_key: str | None = Field(None, min_length=1, repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(
            api_key=secrets.token_hex(KEY_BYTE_COUNT), admin_key=secrets.token_hex(KEY_BYTE_COUNT)
        )

    @cached_property
    def keys_by_role(self) -> dict[Role, list[bytes]]:
        """The accepted keys of each role, with the primary key before the spare."""
        return {
            "admin": [key.encode() for key in (self.admin_key, self.spare_admin_key) if key],
            "api": [key.encode() for key in (self.api_key, self.spare_api_key) if key],
        }

    def get_role(self, key: bytes) -> Role | None:
        """Return the role that `key` grants, if any. Keys are compared in constant time."""
        for role, accepted_keys in self.keys_by_role.items():
            for accepted_key in accepted_keys:
                if compare_digest(key, accepted_key):
                    return role
        return None


def load_keys(settings: Settings) -> ApiKeys:
    """Return the configured keys, completed from the keys file, which is created if necessary."""
    configured_keys = _get_configured_keys(settings)
    if all(name in configured_keys for name in _PRIMARY_KEY_NAMES):
        return ApiKeys.model_validate(configured_keys)
    path = settings.data_dir / KEYS_FILENAME
    if not path.exists():
        _create_keys_file(path)
    # A configured key replaces both the stored key and its stored spare.
    stored_keys = {
        name: key
        for name, key in _read_keys_file(path)
        if name.removeprefix("spare_") not in configured_keys
    }
    return ApiKeys.model_validate(stored_keys | configured_keys)


def load_existing_key(settings: Settings, name: KeyName) -> str:
    """Return a configured or stored key. Unlike `load_keys`, this never generates one."""
    if key := _get_configured_keys(settings).get(name):
        return key
    path = settings.data_dir / KEYS_FILENAME
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Set ARMLANE_{name.upper()}, "
            "or pass the service's data directory as --data-dir"
        )
    stored_keys = _read_keys_file(path)
    return stored_keys.api_key if name == "api_key" else stored_keys.admin_key


def start_key_rotation(settings: Settings) -> None:
    """Store new primary keys, and keep the previous ones as spares."""
    path = _get_rotatable_keys_path(settings)
    previous_keys = _read_keys_file(path)
    if previous_keys.spare_api_key:
        raise InputError(f"{path} still has the spare keys of a rotation. End it with --finish")
    keys = ApiKeys.generate()
    keys.spare_api_key = previous_keys.api_key
    keys.spare_admin_key = previous_keys.admin_key
    _replace_keys_file(path, keys)


def finish_key_rotation(settings: Settings) -> None:
    """Remove the stored spare keys."""
    path = _get_rotatable_keys_path(settings)
    keys = _read_keys_file(path)
    if not keys.spare_api_key:
        raise InputError(f"There is no rotation to finish: {path} has no spare keys")
    _replace_keys_file(path, ApiKeys(api_key=keys.api_key, admin_key=keys.admin_key))


def _get_configured_keys(settings: Settings) -> dict[str, str]:
    secrets_by_name = {
        "api_key": settings.api_key,
        "admin_key": settings.admin_key,
        "spare_api_key": settings.spare_api_key,
        "spare_admin_key": settings.spare_admin_key,
    }
    return {name: secret.get_secret_value() for name, secret in secrets_by_name.items() if secret}


def _get_rotatable_keys_path(settings: Settings) -> Path:
    """Return the keys file, provided that it exists and that the settings do not override it."""
    configured_keys = _get_configured_keys(settings)
    if overridden_names := [name for name in _PRIMARY_KEY_NAMES if name in configured_keys]:
        raise InputError(
            f"{overridden_names[0]} comes from the settings, so change the keys there. Keep the "
            "previous keys as spare_api_key and spare_admin_key until no client uses them"
        )
    path = settings.data_dir / KEYS_FILENAME
    if not path.exists():
        raise InputError(f"{path} does not exist; pass the service's data directory as --data-dir")
    return path


def _read_keys_file(path: Path) -> ApiKeys:
    try:
        return ApiKeys.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(
            f"{path} does not contain both api_key and admin_key; delete it to generate new keys"
        ) from None


def _create_keys_file(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Linking fails if `path` exists, so processes that start together all get the same keys.
    with (
        _write_temporary_keys_file(path.parent, ApiKeys.generate()) as temporary_path,
        suppress(FileExistsError),
    ):
        path.hardlink_to(temporary_path)


def _replace_keys_file(path: Path, keys: ApiKeys) -> None:
    with _write_temporary_keys_file(path.parent, keys) as temporary_path:
        temporary_path.replace(path)


@contextmanager
def _write_temporary_keys_file(directory: Path, keys: ApiKeys) -> Iterator[Path]:
    """Yield a file of mode 0600 that is flushed to disk. It is deleted on exit unless moved."""
    with NamedTemporaryFile("w", dir=directory, delete_on_close=False) as file:
        file.write(keys.model_dump_json(indent=2, exclude_none=True) + "\n")
        file.flush()
        os.fsync(file.fileno())
        yield Path(file.name)
