"""Limits on the data that users send, in a request or in a file."""

from typing import Any

import orjson

MAX_ID_LENGTH = 256
MAX_TEXT_LENGTH = 1000
MAX_EVENT_VALUE = 1e12
MAX_CATEGORY_COUNT = 100
MAX_JSON_DEPTH = 32
MAX_PROPERTIES_BYTES = 16 << 10
MAX_LIST_LENGTH = 1000

MAX_FILTER_DEPTH = 8
MAX_FILTER_NODE_COUNT = 100
MAX_FILTER_VALUE_COUNT = 1000
"""Both counts are totals over the filter and the boosts of one request or stored rule."""


def validate_json_depth(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document`, or raise ValueError if it is nested deeper than MAX_JSON_DEPTH."""
    containers: list[Any] = [document]
    for _ in range(MAX_JSON_DEPTH):
        containers = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, dict | list)
        ]
        if not containers:
            return document
    raise ValueError(f"Values can be nested at most {MAX_JSON_DEPTH} levels deep")


def validate_properties(properties: dict[str, Any]) -> dict[str, Any]:
    """Return an item's `properties`, or raise ValueError if they cannot be stored."""
    validate_json_depth(properties)
    try:
        byte_count = len(orjson.dumps(properties))
    except orjson.JSONEncodeError as error:
        raise ValueError(str(error)) from None
    if byte_count > MAX_PROPERTIES_BYTES:
        raise ValueError(
            f"Properties take {byte_count:,} bytes; expected at most {MAX_PROPERTIES_BYTES:,}"
        )
    return properties
