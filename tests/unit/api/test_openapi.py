"""The OpenAPI document still describes everything that the released one does."""

import json
from pathlib import Path

import pytest

from armlane.errors import ErrorCode

pytestmark = pytest.mark.anyio

RELEASED_DOCUMENT = json.loads((Path(__file__).parents[2] / "contracts/openapi.json").read_text())
DOCUMENTATION_KEYWORDS = {"description", "summary", "title", "example", "examples"}
RELAXED_REQUEST_SCHEMAS = {"#/schemas/SimilarQuery"}
"""Requests that require fewer fields than they did, which breaks no client."""


def find_breaking_changes(released, current, location="#"):
    """Yield a message for each part of `released` that `current` lacks or has changed."""
    if isinstance(released, dict) and isinstance(current, dict):
        yield from compare_objects(released, current, location)
    elif isinstance(released, list) and isinstance(current, list):
        for entry in released:
            if not any(is_compatible(entry, candidate) for candidate in current):
                yield f"{location} lacks {entry}"
    elif released != current:
        yield f"{location} changed from {released} to {current}"


def compare_objects(released, current, location):
    # A schema's fields can have the names of keywords: an item has `title` and `properties`.
    has_field_names = location.endswith("/properties") and "/properties/" not in location
    ignored_keys = set() if has_field_names else DOCUMENTATION_KEYWORDS
    if location in RELAXED_REQUEST_SCHEMAS:
        ignored_keys = ignored_keys | {"required"}
        if added_names := set(current.get("required", [])) - set(released.get("required", [])):
            yield f"{location} now requires {sorted(added_names)}"
    for key in released.keys() - ignored_keys:
        if key not in current:
            yield f"{location}/{key} is missing"
        elif key == "default" and released[key] != current[key]:
            yield f"{location}/default changed from {released[key]} to {current[key]}"
        else:
            yield from find_breaking_changes(released[key], current[key], f"{location}/{key}")


def is_compatible(released, current):
    return not any(find_breaking_changes(released, current))


@pytest.fixture
async def document(http):
    return (await http.get("/openapi.json")).json()


async def test_released_operations_are_unchanged(document):
    assert list(find_breaking_changes(RELEASED_DOCUMENT["paths"], document["paths"])) == []


async def test_released_schemas_are_unchanged(document):
    changes = find_breaking_changes(RELEASED_DOCUMENT["components"], document["components"])
    assert list(changes) == []


async def test_schema_titles_equal_schema_names(document):
    for name, schema in document["components"]["schemas"].items():
        assert schema.get("title", name) == name.removesuffix("-Input").removesuffix("-Output")


async def test_document_is_identical_on_second_request(http, document):
    assert (await http.get("/openapi.json")).json() == document


async def test_error_code_is_documented_as_enum(document):
    schemas = document["components"]["schemas"]
    assert schemas["Cause"]["properties"]["code"] == {"$ref": "#/components/schemas/ErrorCode"}
    assert schemas["ErrorCode"]["enum"] == list(ErrorCode)


@pytest.mark.parametrize(
    ("current_fields", "is_expected_compatible"),
    [
        ({"title": {"type": "array", "default": []}, "added": {"type": "integer"}}, True),
        ({"title": {"type": "array", "default": [], "description": "Changed"}}, True),
        ({"title": {"type": "string", "default": []}}, False),
        ({"title": {"type": "array", "default": ["a"]}}, False),
        ({"title": {"type": "array"}}, False),
        ({}, False),
    ],
    ids=["added", "description", "type", "default", "no default", "removed"],
)
def test_comparison_allows_only_additions_and_new_descriptions(
    current_fields, is_expected_compatible
):
    released_fields = {"title": {"type": "array", "default": [], "description": "Released"}}
    is_actually_compatible = is_compatible(
        {"properties": released_fields}, {"properties": current_fields}
    )
    assert is_actually_compatible == is_expected_compatible
