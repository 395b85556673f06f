"""Checks rules against the properties that the catalogue has."""

from collections.abc import Iterator
from contextlib import contextmanager

from armlane.data.merchandising import ListRules
from armlane.data.predicates import Condition
from armlane.data.properties import CATEGORIES, ValueType
from armlane.errors import InputError
from armlane.serving.catalogue_view import CatalogueView


def validate_rules(rules: ListRules, catalogue: CatalogueView, *, has_anchor: bool) -> None:
    """Raise InputError for a rule that could match nothing, whatever values the items have.

    No message lists the known properties, because a browser token may read it.
    """
    types_by_name = {}
    for name, path in rules.iterate_references():
        types_by_name[name] = _get_types(name, catalogue)
        if not types_by_name[name]:
            raise InputError(f"No item has the property {name!r:.80}", path)
    for condition in rules.iterate_conditions():
        if reference := condition.anchor_reference:
            if not has_anchor:
                raise InputError("Only lists of similar items have an anchor item", condition.path)
            if types_by_name[condition.name].isdisjoint(types_by_name[reference.name]):
                operand_type = min(types_by_name[reference.name])
                raise _create_type_error(condition, operand_type, types_by_name[condition.name])
        _validate_values(condition, types_by_name[condition.name])


@contextmanager
def prefix_error_field(prefix: str) -> Iterator[None]:
    """Make the field of an InputError relative to the body that contains the rules."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, f"{prefix}.{error.field}", error.code) from None


def _get_types(name: str, catalogue: CatalogueView) -> set[ValueType]:
    types = catalogue.get_property_types(name)
    return types | {ValueType.TEXT} if name == CATEGORIES else types


def _validate_values(condition: Condition, types: set[ValueType]) -> None:
    # Text that looks like a date is still a valid operand for a test of equality with text.
    accepts_dates = ValueType.TEXT in types and condition.operator in ("in", "contains_all")
    for value in condition.values:
        if value.type not in types and not (accepts_dates and value.type == ValueType.DATE):
            raise _create_type_error(condition, value.type, types)


def _create_type_error(
    condition: Condition, operand_type: ValueType, types: set[ValueType]
) -> InputError:
    return InputError(
        f"The operand has type {operand_type}; expected {' or '.join(sorted(types))}, "
        f"the type of the property {condition.name!r}",
        condition.path,
    )
