"""Every setting of the first release still exists, with its type and default. New ones may too."""

import json
from pathlib import Path

import pytest

from armlane.arms.registry import BUILT_IN_ALGORITHMS
from armlane.settings import Settings, load_settings

CONTRACT = json.loads((Path(__file__).parents[1] / "contracts/settings.json").read_text("utf-8"))
CHANGED_DEFAULTS = {"arms", "bandits.thompson.discount", "fill"}
"""The changelog explains each of these."""


def resolve_reference(schema, definitions):
    if "$ref" in schema:
        return definitions[schema["$ref"].rpartition("/")[2]]
    return schema


def list_accepted_types(schema, definitions):
    """Return the JSON types that `schema` accepts. Each member of an enum counts as a type."""
    schema = resolve_reference(schema, definitions)
    if "anyOf" in schema:
        return [
            name for option in schema["anyOf"] for name in list_accepted_types(option, definitions)
        ]
    if "enum" in schema:
        return [repr(member) for member in schema["enum"]]
    if schema["type"] == "array":
        return [f"array of {name}" for name in list_accepted_types(schema["items"], definitions)]
    return [schema["type"]]


def describe_fields(schema, definitions, prefix=""):
    """Return the types and the default of every field, by dotted key."""
    descriptions = {}
    for name, field in schema["properties"].items():
        key = prefix + name
        resolved_field = resolve_reference(field, definitions)
        if "properties" in resolved_field:
            descriptions |= describe_fields(resolved_field, definitions, f"{key}.")
            continue
        descriptions[key] = {"types": list_accepted_types(field, definitions)}
        if "default" in field:
            descriptions[key]["default"] = field["default"]
        for entry in field.get("patternProperties", {}).values():
            entry_schema = resolve_reference(entry, definitions)
            descriptions |= describe_fields(entry_schema, definitions, f"{key}.*.")
    return descriptions


def describe_settings(settings_class, algorithms):
    models = {"": settings_class} | {f"arm.{name}.": arm for name, arm in algorithms.items()}
    descriptions = {}
    for prefix, model in models.items():
        schema = model.model_json_schema()
        descriptions |= describe_fields(schema, schema.get("$defs", {}), prefix)
    return descriptions


@pytest.fixture(scope="module")
def current_settings():
    return describe_settings(Settings, BUILT_IN_ALGORITHMS)


@pytest.mark.parametrize("key", CONTRACT["settings"])
def test_released_setting_keeps_its_types_and_default(key, current_settings):
    released = CONTRACT["settings"][key]
    current = current_settings[key]
    assert set(released["types"]) <= set(current["types"])
    keeps_default = current.get("default", "required") == released.get("default", "required")
    assert keeps_default == (key not in CHANGED_DEFAULTS)


def test_released_algorithms_exist():
    assert set(CONTRACT["algorithms"]) <= set(BUILT_IN_ALGORITHMS)


def test_released_example_file_loads():
    Path("armlane.toml").write_text("\n".join(CONTRACT["example_file"]), "utf-8")
    settings = load_settings()
    assert settings.model_fields_set == {key.partition(".")[0] for key in CONTRACT["settings"]}
