"""The arguments and options that several commands share.

Typer does not resolve `type` statements, so the aliases here are plain assignments.
"""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from armlane.errors import InputError
from armlane.importing.options import (
    EVENT_MEANINGS,
    ImportOptions,
    collect_columns,
    parse_event_meanings,
)

if TYPE_CHECKING:
    from armlane.importing.interactions import InteractionFile
    from armlane.lab.user_simulator import UserBehaviour
    from armlane.settings import Settings

RoutingOption = partial(Option, rich_help_panel="Arms and traffic")
FileOption = partial(Option, rich_help_panel="File format")
BehaviourOption = partial(Option, rich_help_panel="Simulated users")

InteractionsPath = Annotated[
    Path, Argument(metavar="FILE", help="Rows of user, item, and optionally value and time.")
]
ConfigPath = Annotated[
    Path | None, Option("--config", help="The settings file. Default: armlane.toml, if it exists.")
]
JsonFlag = Annotated[bool, Option("--json", help="Print the result as JSON.")]
PlacementName = Annotated[str, Option("--placement", help="The placement to analyse.")]
EpochCount = Annotated[
    int, Option("--epochs", min=1, max=100_000, help="The number of epochs to simulate.")
]
Seed = Annotated[int, Option("--seed", min=0, help="The seed of all random choices.")]
StartText = Annotated[
    str,
    Option(
        "--start",
        help="The initial training data: users:X for all ratings of a fraction X of the users, "
        "or ratings:X for a fraction X of all ratings.",
    ),
]
PresetName = Annotated[
    str | None, RoutingOption("--preset", help="The settings preset: default, thesis or paper.")
]
ArmNames = Annotated[
    str | None, RoutingOption("--arms", help="The competing arms, such as popularity,user_knn,mf.")
]


@dataclass(frozen=True)
class SettingsOptions:
    """Options named after the parameters of `load_settings`. None means "not given"."""


@dataclass(frozen=True)
class StorageOptions(SettingsOptions):
    data_dir: Annotated[Path | None, Option(help="The data directory. Default: armlane-data.")] = (
        None
    )
    config: ConfigPath = None


@dataclass(frozen=True)
class ServerOptions(SettingsOptions):
    host: Annotated[str | None, Option(help="The address to listen on. Default: 127.0.0.1.")] = None
    port: Annotated[int | None, Option(help="The port to listen on. Default: 8000.")] = None
    processes: Annotated[int | None, Option(help="The number of API processes. Default: 1.")] = None


@dataclass(frozen=True)
class RoutingOptions(SettingsOptions):
    preset: PresetName = None
    arms: ArmNames = None
    case: Annotated[
        int | None,
        RoutingOption(
            help="The lifecycle case. 1: offline evaluation. 2: A/B test. 3: bandit A/B test. "
            "4: full bandit."
        ),
    ] = None
    bandit: Annotated[
        str | None,
        RoutingOption(help="The bandit: greedy, epsilon_greedy, thompson, ucb, exp3 or linucb."),
    ] = None
    segment_by: Annotated[
        str | None,
        RoutingOption(help="The context keys that define segments, such as device,history."),
    ] = None
    traffic_fraction: Annotated[
        float | None,
        RoutingOption(help="The fraction of traffic that is in the test, in cases 2 and 3."),
    ] = None


@dataclass(frozen=True)
class FileOptions:
    hit_threshold: Annotated[
        float | None,
        FileOption(help="The lowest value that is a hit. Default: 4 on a five-star scale."),
    ] = None
    encoding: Annotated[
        str | None,
        FileOption(help="The text encoding. Default: detected."),
    ] = None
    user_column: Annotated[
        str | None,
        FileOption(help="The user column: a heading, or a number from 1 if there is no header."),
    ] = None
    item_column: Annotated[
        str | None,
        FileOption(help="The item column: a heading, or a number from 1 if there is no header."),
    ] = None
    value_column: Annotated[
        str | None,
        FileOption(help="The rating or quantity column: a heading, a number, or 'none'."),
    ] = None
    time_column: Annotated[
        str | None,
        FileOption(help="The time column: a heading, a number, or 'none'."),
    ] = None
    date_order: Annotated[
        Literal["day", "month"] | None,
        FileOption(help="Which comes first in a date such as 05-10-2020."),
    ] = None
    session_column: Annotated[
        str | None, FileOption(help="The column that identifies guests, or 'none'.")
    ] = None
    event_column: Annotated[
        str | None, FileOption(help="The column of event names, or 'none'.")
    ] = None
    quantity_column: Annotated[str | None, FileOption(help="The quantity column, or 'none'.")] = (
        None
    )
    price_column: Annotated[str | None, FileOption(help="The unit price column, or 'none'.")] = None
    order_column: Annotated[str | None, FileOption(help="The order id column, or 'none'.")] = None
    event: Annotated[
        list[str] | None,
        FileOption(
            metavar="NAME=TYPE",
            help=f"What one of the file's event names means: {', '.join(EVENT_MEANINGS)}.",
        ),
    ] = None
    sheet: Annotated[str | None, FileOption(help="The sheet of a workbook.")] = None

    def to_import_options(self, **column_options: str | None) -> ImportOptions:
        return ImportOptions(
            hit_threshold=self.hit_threshold,
            encoding=self.encoding,
            columns=collect_columns(asdict(self) | column_options),
            date_order=self.date_order,
            event_meanings=parse_event_meanings(self.event or ()),
            sheet=self.sheet,
        )

    def open_interactions(self, path: Path) -> InteractionFile:
        from armlane.importing.interactions import InteractionFile

        return InteractionFile(path, self.to_import_options())


@dataclass(frozen=True)
class BehaviourOptions:
    """Options named after the fields of `UserBehaviour`."""

    n: Annotated[int, BehaviourOption(help="The length of each list.")] = 1
    attention: Annotated[
        float,
        BehaviourOption(
            help="The probability of examining a position, relative to the previous position."
        ),
    ] = 1
    click: Annotated[
        float,
        BehaviourOption(help="The probability of revealing the rating of an examined item."),
    ] = 1
    dismiss: Annotated[
        float,
        BehaviourOption(help="The probability of dismissing any other examined item."),
    ] = 1
    delay: Annotated[
        float,
        BehaviourOption(help="The probability that feedback is delayed by another epoch."),
    ] = 0
    drift: Annotated[
        float,
        BehaviourOption(help="The fraction of users whose preferences change in each epoch."),
    ] = 0

    def to_behaviour(self) -> UserBehaviour:
        from pydantic import ValidationError

        from armlane.lab.user_simulator import UserBehaviour

        try:
            return UserBehaviour(**asdict(self))
        except ValidationError as error:
            details = error.errors()[0]
            field_error = InputError.from_validation_error(details)
            raise InputError(f"--{field_error}; received {details['input']}") from None


def resolve_settings(*groups: SettingsOptions, **options: Any) -> Settings:
    """Load the settings, overridden by the given options in `groups` and `options`."""
    from armlane.settings import load_settings

    for group in groups:
        options |= asdict(group)
    return load_settings(**options)


def split_names(text: str) -> list[str]:
    """Return the entries of a comma-separated option, without duplicates."""
    return list(dict.fromkeys(name.strip() for name in text.split(",")))
