"""Converts a tree of dataclasses, collections and arrays to JSON nodes, and back.

Each node is an object whose keys identify its kind. No class name is stored, so a file cannot
cause an import, and classes can be renamed. A nested record (a dataclass or a NamedTuple) is
identified by its index among the record types in the annotation of the field that contains it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from math import isfinite
from typing import Any, TypeAliasType, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

type Node = dict[str, Any]

_JSON_SCALAR_TYPES = frozenset({str, int, bool, type(None)})


class Encoder:
    """Encodes one value, and collects its arrays in `arrays` by their path within the value."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}

    def encode(self, value: object) -> Node:
        """Raise TypeError if `value` contains something that could not be decoded."""
        return self._encode_node(value, "value", [type(value)])

    def _encode_node(self, value: Any, path: str, record_types: Sequence[type]) -> Node:
        if _is_json(value):
            return {"json": value}
        if _is_record_type(type(value)):
            return self._encode_record(value, path, record_types)
        match value:
            case np.ndarray():
                self.arrays[path] = value
                return {"array": path}
            case np.number() | np.bool():
                number = self._encode_node(value.item(), path, record_types)
                return {"number": number, "dtype": value.dtype.str}
            case float():
                return {"float": str(float(value))}  # JSON has no infinity or NaN.
            case str() | int():
                return {"json": value}  # A subclass, such as an enum, loads as its base type.
            case tuple():
                return {"tuple": self._encode_elements(value, path, record_types)}
            case list():
                return {"list": self._encode_elements(value, path, record_types)}
            case dict():
                return {"dict": self._encode_elements(value.items(), path, record_types)}
        raise TypeError(
            f"{path} has type {type(value).__name__}, which cannot be stored; expected a "
            "dataclass, array, tuple, list, dict, string, number or None"
        )

    def _encode_elements(
        self, elements: Iterable[Any], path: str, record_types: Sequence[type]
    ) -> list[Node]:
        return [
            self._encode_node(element, f"{path}.{index}", record_types)
            for index, element in enumerate(elements)
        ]

    def _encode_record(self, record: object, path: str, record_types: Sequence[type]) -> Node:
        record_type: type = type(record)
        if record_type not in record_types:
            raise TypeError(
                f"{path} has type {record_type.__name__}, which cannot be loaded; "
                "expected the annotation of its field to name that type"
            )
        field_nodes = {
            name: self._encode_node(getattr(record, name), f"{path}.{name}", nested_types)
            for name, nested_types in _get_record_types_by_field(record_type).items()
        }
        return {"fields": field_nodes, "type_index": record_types.index(record_type)}


class Decoder:
    def __init__(self, load_array: Callable[[str], NDArray[Any]]) -> None:
        self._load_array = load_array

    def decode[T](self, node: Node, value_type: type[T]) -> T:
        """Raise ValueError or LookupError if `node` does not encode a `value_type`."""
        value: T = self._decode_node(node, [value_type])
        return value

    def _decode_node(self, node: Node, record_types: Sequence[type]) -> Any:
        match node:
            case {"json": value}:
                return value
            case {"fields": field_nodes, "type_index": type_index}:
                return self._decode_record(field_nodes, record_types[type_index])
            case {"array": path}:
                return self._load_array(path)
            case {"number": number, "dtype": dtype}:
                return np.dtype(dtype).type(self._decode_node(number, record_types))
            case {"float": text}:
                return float(text)
            case {"tuple": elements}:
                return tuple(self._decode_elements(elements, record_types))
            case {"list": elements}:
                return self._decode_elements(elements, record_types)
            case {"dict": pairs}:
                return dict(self._decode_elements(pairs, record_types))
        raise ValueError(f"unknown kind of node: {str(node)[:100]}")

    def _decode_elements(self, nodes: Iterable[Node], record_types: Sequence[type]) -> list[Any]:
        return [self._decode_node(node, record_types) for node in nodes]

    def _decode_record(self, field_nodes: dict[str, Node], record_type: type) -> Any:
        field_values = {
            name: self._decode_node(field_nodes[name], nested_types)
            for name, nested_types in _get_record_types_by_field(record_type).items()
        }
        return record_type(**field_values)


def _is_json(value: Any) -> bool:
    """Return whether a round trip through JSON preserves `value`, including its types."""
    if type(value) is list:
        # The first test spares a long list of ids one Python call for each element.
        return _JSON_SCALAR_TYPES.issuperset(map(type, value)) or all(map(_is_json, value))
    if type(value) is dict:
        return all(type(key) is str for key in value) and _is_json(list(value.values()))
    if type(value) is float:
        return isfinite(value)
    return type(value) in _JSON_SCALAR_TYPES


def _is_record_type(annotation: object) -> bool:
    if not isinstance(annotation, type):
        return False
    is_named_tuple = issubclass(annotation, tuple) and hasattr(annotation, "_fields")
    return is_named_tuple or is_dataclass(annotation)


@cache
def _get_record_types_by_field(record_type: Any) -> dict[str, list[type]]:
    """Return, for each constructor field, the record types that its annotation mentions."""
    if is_dataclass(record_type):
        names = [field.name for field in fields(record_type) if field.init]
    else:
        names = record_type._fields
    annotations = get_type_hints(record_type)
    return {name: _find_record_types(annotations.get(name)) for name in names}


def _find_record_types(annotation: object) -> list[type]:
    """Search breadth-first through unions, generic arguments and aliases, which may recur."""
    parts = [annotation]
    for part in parts:
        if isinstance(part, TypeAliasType):
            children = [part.__value__]
        else:
            children = [get_origin(part), *get_args(part)]
        parts.extend(child for child in children if not any(child is seen for seen in parts))
    return [part for part in parts if isinstance(part, type) and _is_record_type(part)]
