"""Looks up headings and values in vocabulary.toml."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from armlane.importing.options import ColumnRole

_VOCABULARY = tomllib.loads((files(__package__) / "vocabulary.toml").read_text(encoding="utf-8"))

_TYPE_SUFFIX_PATTERN = re.compile(r":(token|float)(_seq)?$|(?<=\S)\s*[\[(].*[\])]$")
"""A type or a unit after a heading, as in `user_id:token` or `Price (EUR)`."""
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


class HeadingRule(NamedTuple):
    heading: str
    content: str | None = None
    """A regular expression for the cells, "event" for event names, or "text" for non-numbers."""


type HeadingRules = Mapping[ColumnRole, Sequence[HeadingRule]]
"""The rules of each role, in order of preference."""


def _parse_rules(entries_by_role: Mapping[str, Sequence[Any]]) -> HeadingRules:
    return {
        ColumnRole(role): [
            HeadingRule(entry) if isinstance(entry, str) else HeadingRule(**entry)
            for entry in entries
        ]
        for role, entries in entries_by_role.items()
    }


INTERACTION_HEADINGS = _parse_rules(_VOCABULARY["interaction_headings"])
CATALOGUE_HEADINGS = _parse_rules(_VOCABULARY["catalogue_headings"])
UTC_OFFSET_HOURS: Mapping[str, int] = _VOCABULARY["time_zones"]


def normalise_heading(heading: str) -> str:
    """Return the letters and digits of `heading`, in lower case."""
    return re.sub(r"[\W_]", "", _TYPE_SUFFIX_PATTERN.sub("", heading)).lower()


def is_heading_kind(heading: str, kind: str) -> bool:
    """Return whether `heading` matches the entry `kind` of the table `heading_kinds`."""
    return bool(re.fullmatch(_VOCABULARY["heading_kinds"][kind], normalise_heading(heading)))


def is_value_kind(text: str, kind: str) -> bool:
    """Return whether `text` matches the entry `kind` of the table `values`."""
    normalised_text = re.sub(r"[^\w-]|_", "", text.removesuffix(".0")).lower()
    return bool(re.fullmatch(_VOCABULARY["values"][kind], normalised_text))


def find_event_meaning(event_name: str) -> str | None:
    """Return an event type, "ignore", or None for a name that is not understood."""
    words = " ".join(_WORD_PATTERN.findall(event_name)).lower()
    for entry in _VOCABULARY["event_names"]:
        if re.search(rf"\b({entry['pattern']})\b", words):
            return str(entry["meaning"])
    return None
