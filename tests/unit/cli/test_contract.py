"""Every command and parameter of the released command line, in `cli.json`, is still accepted."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from typer.core import TyperArgument
from typer.main import get_command

from armlane.cli.commands import app

CONTRACT_PATH = Path(__file__).parents[2] / "contracts" / "cli.json"
RELEASED_COMMANDS = json.loads(CONTRACT_PATH.read_text(encoding="utf-8"))
RELEASED_PARAMETERS = [
    (command_name, parameter_name)
    for command_name, parameters in RELEASED_COMMANDS.items()
    for parameter_name in parameters
]


def describe_parameter(parameter):
    annotation = parameter.type_descriptor.item_type
    is_choice = get_origin(annotation) is Literal
    default = parameter.default
    return {
        "type": "choice" if is_choice else annotation.__name__,
        "choices": list(get_args(annotation)) if is_choice else [],
        "negations": parameter.secondary_opts,
        "default": str(default) if isinstance(default, Path) else default,
        "required": parameter.required,
        "multiple": parameter.multiple,
        "min": parameter.min,
        "max": parameter.max,
    }


def describe_command(command):
    """Return the arguments by position and the options by name: what a caller depends on."""
    parameters = {}
    argument_count = 0
    for parameter in command.params:
        if isinstance(parameter, TyperArgument):
            argument_count += 1
            names = [f"argument {argument_count}"]
        else:
            names = parameter.opts
        parameters |= dict.fromkeys(names, describe_parameter(parameter))
    return parameters


def describe_commands(typer_app):
    root = get_command(typer_app)
    commands = {"armlane": describe_command(root)}
    for name, command in root.commands.items():
        commands[f"armlane {name}"] = describe_command(command)
    return commands


@pytest.fixture(scope="module")
def commands():
    return describe_commands(app)


@pytest.mark.parametrize(("command_name", "parameter_name"), RELEASED_PARAMETERS)
def test_released_parameter_keeps_its_type_and_default(commands, command_name, parameter_name):
    expected = dict(RELEASED_COMMANDS[command_name][parameter_name])
    actual = dict(commands[command_name][parameter_name])

    assert set(actual.pop("choices")) >= set(expected.pop("choices"))
    assert set(actual.pop("negations")) >= set(expected.pop("negations"))
    assert actual == expected


@pytest.mark.parametrize("command_name", RELEASED_COMMANDS)
def test_released_command_gains_no_required_parameter(commands, command_name):
    required_names = {
        name for name, parameter in commands[command_name].items() if parameter["required"]
    }

    assert required_names <= RELEASED_COMMANDS[command_name].keys()
