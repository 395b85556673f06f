"""Item properties and categories as typed, sorted columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum, auto
from functools import cached_property, lru_cache
from hashlib import blake2b
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from armlane.common.array_types import IntArray

type PropertyMap = Mapping[str, Any]
"""An item's JSON values by name."""

CATEGORIES = "categories"
"""The property name of an item's categories."""

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_EXACT_FLOAT_BITS = 53


class ValueType(StrEnum):
    NUMBER = auto()
    BOOLEAN = auto()
    TEXT = auto()
    DATE = auto()
    OBJECT = auto()
    """An object or a nested list. Only its existence can be tested."""


class TypedValue(NamedTuple):
    type: ValueType
    key: float
    """The number itself, 0 or 1, a hash of the text, or Unix time."""


class ValueRange(NamedTuple):
    """Both ends are inclusive."""

    type: ValueType
    min_key: float = -inf
    max_key: float = inf


def encode_value(value: object) -> TypedValue:
    """Return the typed form of a JSON value. Text in ISO 8601 is a date, by default in UTC."""
    match value:
        case str():
            return _encode_text(value)
        case bool():
            return TypedValue(ValueType.BOOLEAN, float(value))
        case int() | float():
            return TypedValue(ValueType.NUMBER, float(value))
        case _:
            return TypedValue(ValueType.OBJECT, 0.0)


def get_property_values(properties: PropertyMap, name: str) -> list[TypedValue]:
    """Return the elements of a list, one value for a scalar, and none for null or no property."""
    value = properties.get(name)
    elements = value if isinstance(value, list) else [value]
    return [encode_value(element) for element in elements if element is not None]


@dataclass(frozen=True)
class PropertyIndex:
    """One column for each property and type, with an entry for each value of each item.

    All columns share two arrays, so memory depends on the number of values and not on the number
    of names. A column is sorted, so a condition costs a binary search and its matches.
    """

    column_numbers: dict[str, int]
    """By `_make_column_name`. A column is never removed, so a property stays known."""
    sorted_keys: NDArray[np.complex128]
    """The column number and the value's key. Complex numbers sort lexicographically."""
    item_indices: IntArray

    @classmethod
    def empty(cls) -> Self:
        return cls(
            column_numbers={},
            sorted_keys=np.empty(0, np.complex128),
            item_indices=np.empty(0, np.int32),
        )

    @cached_property
    def types_by_name(self) -> dict[str, set[ValueType]]:
        """The types that each property has had, in any item."""
        types_by_name: dict[str, set[ValueType]] = {}
        for column_name in self.column_numbers:
            type_name, _, name = column_name.partition(":")
            types_by_name.setdefault(name, set()).add(ValueType(type_name))
        return types_by_name

    def find_items(self, name: str, ranges: Sequence[ValueRange]) -> Iterator[IntArray]:
        """Yield, for each range, the items that have a value in it."""
        for value_type, min_key, max_key in ranges:
            column = self.column_numbers.get(_make_column_name(name, value_type), -1)
            start = self.sorted_keys.searchsorted(complex(column, min_key), side="left")
            stop = self.sorted_keys.searchsorted(complex(column, max_key), side="right")
            yield self.item_indices[start:stop]

    def apply_edits(self, edits: Mapping[int, PropertyMap]) -> Self:
        """Replace all values of the edited items."""
        column_numbers = dict(self.column_numbers)
        added_keys = []
        added_items = []
        for item_index, properties in edits.items():
            for name in properties:
                for value_type, key in get_property_values(properties, name):
                    column_name = _make_column_name(name, value_type)
                    column = column_numbers.setdefault(column_name, len(column_numbers))
                    added_keys.append(complex(column, key))
                    added_items.append(item_index)

        is_kept = ~np.isin(self.item_indices, list(edits))
        keys = np.concatenate((self.sorted_keys[is_kept], np.array(added_keys, np.complex128)))
        items = np.concatenate((self.item_indices[is_kept], np.array(added_items, np.int32)))
        order = keys.argsort(kind="stable")  # linear for the entries that are already sorted
        return type(self)(
            column_numbers=column_numbers, sorted_keys=keys[order], item_indices=items[order]
        )


def _make_column_name(name: str, value_type: ValueType) -> str:
    return value_type + ":" + name


@lru_cache(maxsize=4096)
def _encode_text(text: str) -> TypedValue:
    if _ISO_DATE.match(text):
        with suppress(ValueError):
            parsed = datetime.fromisoformat(text)
            parsed = parsed.replace(tzinfo=parsed.tzinfo or UTC)
            return TypedValue(ValueType.DATE, parsed.timestamp())
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return TypedValue(ValueType.TEXT, float(int.from_bytes(digest) >> (64 - _EXACT_FLOAT_BITS)))
