"""Reads the fields of submitted forms."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from armlane.api.error_handlers import convert_validation_error
from armlane.errors import InputError

INITIAL_PREFIX = "initial_"
"""A hidden field with this prefix holds the value that the operator saw before editing."""


def select_changed_fields(form: Mapping[str, str]) -> dict[str, str]:
    """Return the fields that the operator edited, so that another's changes are not undone."""
    return {
        name: value
        for name, value in form.items()
        if not name.startswith(INITIAL_PREFIX) and value != form.get(INITIAL_PREFIX + name)
    }


def parse_field[T](form: Mapping[str, str], name: str, adapter: TypeAdapter[T]) -> T:
    """Validate one field, which is None if it is empty."""
    try:
        return adapter.validate_python(form.get(name))
    except ValidationError as error:
        raise _locate_error(error, name) from None


def parse_json_field[T](text: str, name: str, adapter: TypeAdapter[T]) -> T:
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        raise _locate_error(error, name) from None


def require_current_number(form: Mapping[str, Any], name: str, current_number: int) -> None:
    """Refuse a form that was meant for an epoch or experiment that has ended since."""
    if form.get(name) != str(current_number):
        raise InputError(
            f"Nothing was changed: the form was for {name} {form.get(name)}, "
            f"and {name} {current_number} has started since"
        )


def _locate_error(error: ValidationError, name: str) -> InputError:
    first_error = convert_validation_error(error)[0]
    path = f"{name}.{first_error.field}" if first_error.field else name
    return InputError(first_error.cause, path, first_error.code)
