"""The options that say how to read a file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import isfinite
from pathlib import Path
from typing import Any, Literal

from armlane.errors import InputError

type DateOrder = Literal["day", "month"]

NO_COLUMN = "none"
"""The value of a column option which states that the file has no such column."""
IGNORED_EVENT = "ignore"
EVENT_MEANINGS = (
    "view",
    "click",
    "add_to_cart",
    "purchase",
    "refund",
    "rating",
    "dismiss",
    IGNORED_EVENT,
)


class ColumnRole(StrEnum):
    """What a column holds."""

    USER = "user"
    ITEM = "item"
    VALUE = "value"
    TIME = "time"
    TIME_OF_DAY = "time_of_day"
    SESSION = "session"
    EVENT = "event"
    QUANTITY = "quantity"
    PRICE = "price"
    ORDER = "order"
    STATUS = "status"
    CANCELLED_AT = "cancelled_at"
    EVENT_ID = "event_id"
    POSITIVE = "positive"

    TITLE = "title"
    CATEGORIES = "categories"
    HIDDEN = "hidden"
    EXPIRES_AT = "expires_at"
    PUBLISHED_AT = "published_at"
    PROPERTIES = "properties"
    PARENT = "parent"

    @property
    def option_name(self) -> str:
        return f"--{self}-column"


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """What the user has stated about a file. Anything left unset is inferred from its content."""

    hit_threshold: float | None = None
    encoding: str | None = None
    columns: Mapping[ColumnRole, str] = field(default_factory=dict)
    """For each role: a heading, a column number from 1, or `NO_COLUMN`."""
    date_order: DateOrder | None = None
    event_meanings: Mapping[str, str] = field(default_factory=dict)
    """One of `EVENT_MEANINGS` for each of the file's own event names."""
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.hit_threshold is not None and not isfinite(self.hit_threshold):
            raise InputError(f"--hit-threshold is {self.hit_threshold}; expected a finite number")
        if self.encoding:
            _validate_encoding(self.encoding)


@dataclass(frozen=True, kw_only=True)
class ImportRequest:
    """A file, and what to do with it."""

    path: Path
    options: ImportOptions = field(default_factory=ImportOptions)
    is_catalogue: bool | None = None
    """None to infer it from the header."""
    property_headings: Sequence[str] | None = None
    is_replacement: bool = False
    is_forced: bool = False
    """Whether to accept a file without hits, or a replacement that deletes most items."""
    is_dry_run: bool = False
    rejects_path: Path | None = None


def collect_columns(options: Mapping[str, Any]) -> dict[ColumnRole, str]:
    """Return the given options that are named after a role, such as `user_column`."""
    return {role: column for role in ColumnRole if (column := options.get(f"{role}_column"))}


def parse_event_meanings(mappings: Iterable[str]) -> dict[str, str]:
    """Parse the values of --event, which have the form NAME=TYPE."""
    meanings = {}
    for mapping in mappings:
        name, _, meaning = mapping.rpartition("=")
        if not name or meaning not in EVENT_MEANINGS:
            raise InputError(
                f"--event is {mapping!r}; expected NAME=TYPE, where TYPE is one of "
                f"{', '.join(EVENT_MEANINGS)}"
            )
        meanings[name] = meaning
    return meanings


def _validate_encoding(encoding: str) -> None:
    try:
        # Unlike codecs.lookup, this also refuses codecs that are not text encodings, such as hex.
        "".encode(encoding)
    except LookupError, UnicodeError:
        raise InputError(
            f"--encoding is {encoding!r}; expected a text encoding, such as utf-8 or cp1252"
        ) from None
