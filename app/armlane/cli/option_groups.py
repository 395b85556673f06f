"""Lets commands share a set of options, declared as the fields of a dataclass."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Present each field of a dataclass parameter of `command` to Typer as a separate option.

    The command still receives one instance of each dataclass.
    """
    parameters: list[Parameter] = []
    group_types: dict[str, Any] = {}
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            group_types[name] = parameter.annotation
        else:
            parameters.append(parameter)
    for group_type in group_types.values():
        parameters.extend(signature(group_type).parameters.values())

    @wraps(command)
    def call_command(**arguments: Any) -> None:
        for name, group_type in group_types.items():
            values = {field.name: arguments.pop(field.name) for field in fields(group_type)}
            arguments[name] = group_type(**values)
        command(**arguments)

    # Keyword-only, because a required parameter may follow one that has a default.
    call_command.__signature__ = Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    call_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    return call_command
