"""Filters on item properties, as immutable trees. Equal trees can share one evaluation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from math import inf, nextafter
from typing import Literal, NamedTuple

import numpy as np

from armlane.common.array_types import BoolArray
from armlane.data.properties import (
    PropertyMap,
    TypedValue,
    ValueRange,
    ValueType,
    get_property_values,
)

type Operator = Literal["in", "contains_all", "lt", "lte", "gt", "gte", "exists"]
type Predicate = Condition | Not | AllOf | AnyOf
type RangeMatcher = Callable[[str, Sequence[ValueRange]], BoolArray]
"""Returns a new mask of the items whose named property has a value in any of the ranges."""

ORDERED_TYPES = (ValueType.NUMBER, ValueType.DATE)


class AnchorReference(NamedTuple):
    """An operand that stands for the values of one property of the anchor item."""

    name: str


@dataclass(frozen=True)
class Condition:
    name: str
    operator: Operator
    values: tuple[TypedValue, ...] = ()
    anchor_reference: AnchorReference | None = None
    """`bind_anchor` replaces it with `values`."""
    path: str = field(default="", compare=False)
    """Its location in the request, for error messages."""


@dataclass(frozen=True)
class Not:
    operand: Predicate


@dataclass(frozen=True)
class AllOf:
    operands: tuple[Predicate, ...]


@dataclass(frozen=True)
class AnyOf:
    operands: tuple[Predicate, ...]


MATCH_ALL = AllOf(())


def combine_predicates(*predicates: Predicate) -> Predicate:
    """Return a predicate that holds if all of `predicates` do."""
    operands = tuple(predicate for predicate in predicates if predicate != MATCH_ALL)
    return operands[0] if len(operands) == 1 else AllOf(operands)


def iterate_conditions(predicate: Predicate) -> Iterator[Condition]:
    match predicate:
        case Condition():
            yield predicate
        case Not(operand):
            yield from iterate_conditions(operand)
        case AllOf(operands) | AnyOf(operands):
            for operand in operands:
                yield from iterate_conditions(operand)


def bind_anchor(predicate: Predicate, anchor: PropertyMap) -> Predicate:
    """Replace each reference with the values of `anchor`."""
    match predicate:
        case Condition(anchor_reference=AnchorReference(name)):
            values = tuple(get_property_values(anchor, name))
            return replace(predicate, values=values, anchor_reference=None)
        case Not(operand):
            return Not(bind_anchor(operand, anchor))
        case AllOf(operands) | AnyOf(operands):
            return type(predicate)(tuple(bind_anchor(operand, anchor) for operand in operands))
        case _:
            return predicate


def evaluate_predicate(
    predicate: Predicate, match_ranges: RangeMatcher, item_count: int
) -> BoolArray:
    """Return a new mask of the items that satisfy `predicate`."""
    match predicate:
        case Condition():
            return _evaluate_condition(predicate, match_ranges)
        case Not(operand):
            return ~evaluate_predicate(operand, match_ranges, item_count)
        case AllOf(operands) | AnyOf(operands):
            is_conjunction = isinstance(predicate, AllOf)
            if not operands:
                return np.full(item_count, is_conjunction)
            masks = (evaluate_predicate(operand, match_ranges, item_count) for operand in operands)
            return reduce(np.logical_and if is_conjunction else np.logical_or, masks)


def _evaluate_condition(condition: Condition, match_ranges: RangeMatcher) -> BoolArray:
    if condition.operator == "exists":
        return match_ranges(condition.name, [ValueRange(value_type) for value_type in ValueType])
    ranges = _convert_to_ranges(condition.operator, condition.values)
    if condition.operator == "contains_all" and ranges:
        masks = (match_ranges(condition.name, [value_range]) for value_range in ranges)
        return reduce(np.logical_and, masks)
    return match_ranges(condition.name, ranges)


def _convert_to_ranges(operator: Operator, values: Sequence[TypedValue]) -> list[ValueRange]:
    distinct_values = [value for value in set(values) if value.type != ValueType.OBJECT]
    ordered_values = [value for value in distinct_values if value.type in ORDERED_TYPES]
    match operator:
        case "lt":
            return [ValueRange(kind, max_key=nextafter(key, -inf)) for kind, key in ordered_values]
        case "lte":
            return [ValueRange(kind, max_key=key) for kind, key in ordered_values]
        case "gt":
            return [ValueRange(kind, min_key=nextafter(key, inf)) for kind, key in ordered_values]
        case "gte":
            return [ValueRange(kind, min_key=key) for kind, key in ordered_values]
        case _:
            return [ValueRange(kind, key, key) for kind, key in distinct_values]
