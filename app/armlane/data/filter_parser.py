"""Converts the JSON form of a filter to a predicate."""

import sys
from collections.abc import Mapping
from typing import Any

from armlane.data.limits import (
    MAX_FILTER_DEPTH,
    MAX_FILTER_NODE_COUNT,
    MAX_FILTER_VALUE_COUNT,
    MAX_TEXT_LENGTH,
)
from armlane.data.predicates import (
    ORDERED_TYPES,
    AnchorReference,
    AnyOf,
    Condition,
    Not,
    Operator,
    Predicate,
    combine_predicates,
)
from armlane.data.properties import TypedValue, encode_value
from armlane.errors import MAX_FIELD_PATH_LENGTH, InputError

OPERATOR_NAMES = ("eq", "ne", "lt", "lte", "gt", "gte", "in", "not_in", "contains_all", "exists")


class FilterParser:
    """The size limits apply to the total of all filters that one instance parses."""

    def __init__(self) -> None:
        self._node_count = 0
        self._value_count = 0

    def parse_filter(self, document: object, path: str, depth: int = 1) -> Predicate:
        """Raise InputError, with `path` as the root of its field, if `document` is invalid."""
        if not isinstance(document, Mapping):
            raise _create_type_error(document, "an object of conditions", path)
        if depth > MAX_FILTER_DEPTH:
            raise InputError(f"Filters can be nested at most {MAX_FILTER_DEPTH} levels deep", path)
        self._count_nodes(1, path)
        predicates = [
            self._parse_entry(key, value, f"{path}.{key}"[:MAX_FIELD_PATH_LENGTH], depth)
            for key, value in document.items()
        ]
        return combine_predicates(*predicates)

    def _parse_entry(self, key: str, value: object, path: str, depth: int) -> Predicate:
        match key, value:
            case "not", _:
                return Not(self.parse_filter(value, path, depth + 1))
            case "or" | "and", [_, *_] as documents:
                operands = [
                    self.parse_filter(document, f"{path}.{index}", depth + 1)
                    for index, document in enumerate(documents)
                ]
                return AnyOf(tuple(operands)) if key == "or" else combine_predicates(*operands)
            case "or" | "and", _:
                raise _create_type_error(value, "a non-empty array of filters", path)
            case _, dict() as operands_by_name if operands_by_name.keys() - {"anchor"}:
                conditions = [
                    self._parse_condition(key, operator, operand, path)
                    for operator, operand in operands_by_name.items()
                ]
                return combine_predicates(*conditions)
            case _:
                return self._parse_condition(key, "eq", value, path)

    def _parse_condition(self, name: str, operator: str, operand: Any, path: str) -> Predicate:
        self._count_nodes(1, path)
        match operator:
            case "eq" | "in":
                return self._parse_comparison(name, "in", operand, path, is_array=operator == "in")
            case "ne" | "not_in":
                is_array = operator == "not_in"
                return Not(self._parse_comparison(name, "in", operand, path, is_array=is_array))
            case "contains_all":
                condition = self._parse_comparison(name, operator, operand, path, is_array=True)
                if operand == []:
                    raise _create_type_error(operand, "at least one value for contains_all", path)
                self._count_nodes(len(condition.values), path)  # Each takes a mask of its own.
                return condition
            case "lt" | "lte" | "gt" | "gte":
                condition = self._parse_comparison(name, operator, operand, path, is_array=False)
                if any(value.type not in ORDERED_TYPES for value in condition.values):
                    raise _create_type_error(operand, f"a number or a date for {operator}", path)
                return condition
            case "exists" if isinstance(operand, bool):
                condition = Condition(name, "exists", path=path)
                return condition if operand else Not(condition)
            case "exists":
                raise _create_type_error(operand, "true or false for exists", path)
            case _:
                expected = f"one of the operators {', '.join(OPERATOR_NAMES)}"
                raise _create_type_error(operator, expected, path)

    def _parse_comparison(
        self, name: str, operator: Operator, operand: Any, path: str, *, is_array: bool
    ) -> Condition:
        match operand:
            case {"anchor": str(anchor_name)} if len(operand) == 1:
                reference = AnchorReference(anchor_name)
                return Condition(name, operator, anchor_reference=reference, path=path)
        if is_array and not isinstance(operand, list):
            raise _create_type_error(operand, "an array of values", path)
        operands = operand if is_array else [operand]
        self._value_count += len(operands)
        if self._value_count > MAX_FILTER_VALUE_COUNT:
            raise InputError(f"Filters can hold at most {MAX_FILTER_VALUE_COUNT:,} values", path)
        values = tuple(_parse_value(value, path) for value in operands)
        return Condition(name, operator, values, path=path)

    def _count_nodes(self, node_count: int, path: str) -> None:
        self._node_count += node_count
        if self._node_count > MAX_FILTER_NODE_COUNT:
            raise InputError(
                f"Filters can hold at most {MAX_FILTER_NODE_COUNT} objects and conditions", path
            )


def _parse_value(value: object, path: str) -> TypedValue:
    match value:
        case str() if len(value) <= MAX_TEXT_LENGTH:
            return encode_value(value)
        case int() | float() if abs(value) <= sys.float_info.max:
            return encode_value(value)
    expected = f"a finite number, a boolean, or text of at most {MAX_TEXT_LENGTH:,} characters"
    raise _create_type_error(value, expected, path)


def _create_type_error(value: object, expected: str, path: str) -> InputError:
    return InputError(f"Got {value!r:.80}; expected {expected}", path)
