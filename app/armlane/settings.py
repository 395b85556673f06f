"""Settings. In order of precedence: options, ARMLANE_* variables, one TOML file, the preset."""

import os
import re
import tomllib
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, override

import webencodings
from pydantic import AfterValidator, Field, SecretStr, ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from armlane.data.attribution_windows import MAX_ATTRIBUTION_SECONDS, AttributionWindows
from armlane.errors import InputError
from armlane.lifecycle.routing_config import RoutingConfig, StringList

ENV_PREFIX = "ARMLANE_"
ENV_NESTED_DELIMITER = "__"
DEFAULT_CONFIG_PATH = Path("armlane.toml")

MAX_FIT_TIMEOUT_SECONDS = 30 * 86400
MISSPELLING_SIMILARITY = 0.85
"""An unknown variable whose name is at least this similar to a setting is a misspelling."""


def _validate_key(key: SecretStr) -> SecretStr:
    """A key has to fit in an HTTP header. The message omits the value, which is a secret."""
    if not all("!" <= character <= "~" for character in key.get_secret_value()):
        raise ValueError("invalid character in the key; expected printable ASCII without spaces")
    return key


def _normalise_origins(origins: list[str]) -> list[str]:
    for origin in origins:
        if not re.fullmatch(r"https?://[^/\s*;,]+/?", origin):
            raise ValueError(
                f"invalid origin {origin!r}; expected a scheme and host, "
                "such as https://shop.example"
            )
    return [origin.rstrip("/").lower() for origin in origins]


ApiKey = Annotated[SecretStr, Field(min_length=1), AfterValidator(_validate_key)]
OriginList = Annotated[StringList, AfterValidator(_normalise_origins)]


class Settings(RoutingConfig):
    """All settings in the one flat namespace that users see. Lower layers get only `routing`."""

    preset: Literal["default", "thesis", "paper"] = "default"
    """A named set of values for the arms and bandits, which any other source overrides."""
    data_dir: Path = Path("armlane-data")
    """Holds the models, the SQLite database and the keys, unless they are configured."""
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    models_url: str | None = None
    """An S3 bucket and prefix for the models, for machines that share no data directory."""
    api_key: ApiKey | None = None
    admin_key: ApiKey | None = None
    spare_api_key: ApiKey | None = None
    """Accepted as well as `api_key`, during a key rotation."""
    spare_admin_key: ApiKey | None = None
    """Accepted as well as `admin_key`, during a key rotation."""
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    processes: int = Field(1, ge=1, le=256)
    """The number of API processes."""
    fitters: int = Field(1, ge=1, le=64)
    """The number of trainer processes of each worker."""
    fit_timeout_seconds: float = Field(3600.0, gt=0, le=MAX_FIT_TIMEOUT_SECONDS)
    """A fit that takes longer is stopped, and its arm keeps its previous model."""
    hit_threshold: float = 4.0
    """The lowest rating that is a hit."""
    attribution_seconds: float = Field(1800.0, gt=0, le=MAX_ATTRIBUTION_SECONDS)
    """The attribution window: how long after an impression its items can be hit."""
    purchase_attribution_seconds: float = Field(86400.0, ge=0, le=MAX_ATTRIBUTION_SECONDS)
    """The attribution window of purchases and refunds, where it is longer than the placement's."""
    attribution_grace_seconds: float = Field(86400.0, ge=0, le=MAX_ATTRIBUTION_SECONDS)
    """How long after a window has ended an event that is dated inside it is still attributed."""
    retention_days: float = Field(0.0, ge=0)
    """How long impressions are kept in SQL; 0 is unlimited. Their counts are never deleted."""
    cors_origins: OriginList = Field([])
    """The origins whose pages may call the API, such as https://shop.example."""
    public_properties: StringList = Field([])
    """The item properties that a browser token may read or filter by."""
    picture_origins: OriginList = Field([])
    """The origins from which the console may load the pictures of items."""
    log_format: Literal["text", "json"] = "text"
    epoch_seconds: float = Field(3600.0, ge=0)
    """An epoch ends after this many seconds; 0 disables this trigger."""
    epoch_events: int = Field(250_000, ge=0)
    """An epoch ends after this many feedback events and item edits; 0 disables this trigger."""

    @property
    def routing(self) -> RoutingConfig:
        """The routing settings alone, with the record of which were set explicitly."""
        explicit_names = self.model_fields_set.intersection(RoutingConfig.model_fields)
        values = {name: getattr(self, name) for name in RoutingConfig.model_fields}
        return RoutingConfig.model_construct(explicit_names, **values)

    @property
    def attribution_windows(self) -> AttributionWindows:
        return AttributionWindows(
            default_seconds=self.attribution_seconds,
            seconds_by_placement={
                name: placement.attribution_seconds
                for name, placement in self.placement.items()
                if placement.attribution_seconds is not None
            },
            purchase_seconds=self.purchase_attribution_seconds,
            grace_seconds=self.attribution_grace_seconds,
        )

    def create_data_directory(self) -> None:
        """Call this before writing any file: an implicit mkdir would let other users read it."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)


def load_settings(config: Path | None = None, **options: Any) -> Settings:
    """Read all sources, or raise InputError. Options whose value is None are ignored."""
    config_path = config or Path(os.environ.get(f"{ENV_PREFIX}CONFIG") or DEFAULT_CONFIG_PATH)
    if config_path != DEFAULT_CONFIG_PATH and not config_path.is_file():
        raise InputError(f"There is no settings file at {config_path}")
    _reject_misspelt_variables()
    given_options = {name: value for name, value in options.items() if value is not None}
    try:
        file_values = _read_config_file(config_path)
        # The preset is itself a setting, so a first pass without one finds its name.
        preset_name = _merge_sources(given_options, file_values, preset={}).preset
        return _merge_sources(given_options, file_values, preset=_load_preset(preset_name))
    except ValidationError as error:
        causes = [str(InputError.from_validation_error(details)) for details in error.errors()]
        raise InputError(f"Invalid setting: {'; '.join(causes)}") from None
    except (SettingsError, InputError) as error:
        raise InputError(f"Invalid setting: {error}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{config_path} is not valid TOML: {error}") from None


def _read_config_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    # Windows editors write a byte order mark, and PowerShell 5 writes UTF-16.
    text, _encoding = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    return tomllib.loads(text)


def _load_preset(name: str) -> dict[str, Any]:
    preset_file = files("armlane.presets") / f"{name}.toml"
    return tomllib.loads(preset_file.read_text("utf-8"))


class _EnvironmentSource(EnvSettingsSource):
    """Ignores ARMLANE_PORT=tcp://…, which Kubernetes defines for a Service named armlane."""

    @override
    def __call__(self) -> dict[str, Any]:
        values = super().__call__()
        if re.match(r"(tcp|udp|sctp)://", str(values.get("port"))):
            del values["port"]
        return values


def _merge_sources(
    options: dict[str, Any], file_values: dict[str, Any], preset: dict[str, Any]
) -> Settings:
    class LayeredSettings(Settings, BaseSettings):
        model_config = SettingsConfigDict(
            env_prefix=ENV_PREFIX, env_nested_delimiter=ENV_NESTED_DELIMITER, env_ignore_empty=True
        )

        @classmethod
        @override
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            file_settings = InitSettingsSource(settings_cls, file_values)
            preset_settings = InitSettingsSource(settings_cls, preset)
            return init_settings, _EnvironmentSource(settings_cls), file_settings, preset_settings

    layered = LayeredSettings(**options)
    # An instance of a local class could not be pickled for a child process.
    return Settings(**{name: getattr(layered, name) for name in layered.model_fields_set})


def _reject_misspelt_variables() -> None:
    """Other unknown names are allowed: Kubernetes defines some for a service named armlane."""
    for variable in os.environ:
        if not variable.startswith(ENV_PREFIX):
            continue
        name = variable.removeprefix(ENV_PREFIX).lower().partition(ENV_NESTED_DELIMITER)[0]
        if name in Settings.model_fields:
            continue
        matches = get_close_matches(name, Settings.model_fields, n=1, cutoff=MISSPELLING_SIMILARITY)
        if matches:
            suggestion = f"{ENV_PREFIX}{matches[0].upper()}"
            raise InputError(f"Unknown setting {variable}; did you mean {suggestion}?")
