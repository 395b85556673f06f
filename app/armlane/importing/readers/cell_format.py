"""Formats the typed values of JSON, Parquet and workbooks as text cells."""

from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from math import isnan
from typing import Any
from uuid import UUID

from pydantic_core import to_json

from armlane.importing.vocabulary import is_heading_kind

_UUID_BYTES = 16


def format_cell(value: object) -> str:
    """Return `value` as a delimited file would hold it. A missing value is an empty cell."""
    match value:
        case str():
            return value
        case None:
            return ""
        case float() if isnan(value):
            return ""
        case float():
            # An integral float is often an id, from a column that has a missing value.
            return f"{value:.0f}" if value.is_integer() else repr(value)
        case Decimal():
            return f"{value:f}".rstrip("0").rstrip(".") if value % 1 else str(int(value))
        case bytes():
            return _format_bytes(value)
        case date() | time():
            return value.isoformat()
        case list() if all(isinstance(element, str) for element in value):
            return "|".join(value)
        case _:
            return to_json(value, inf_nan_mode="null", bytes_mode="hex", fallback=str).decode()


def flatten_record(record: Mapping[str, Any], prefix: str = "") -> list[dict[str, Any]]:
    """Return one flat record for each line item, or else one. Nested names are joined by dots."""
    fields: dict[str, Any] = {}
    line_items: list[dict[str, Any]] = []
    for name, value in record.items():
        if isinstance(value, dict):
            nested_records = flatten_record(value, f"{prefix}{name}.")
        elif is_record_list(value) and is_heading_kind(name, "line_items"):
            nested_records = [
                flat for line in value for flat in flatten_record(line, f"{prefix}{name}.")
            ]
        else:
            fields[prefix + name] = value
            continue
        if len(nested_records) == 1:
            fields |= nested_records[0]
        else:
            line_items += nested_records
    return [fields | line_item for line_item in line_items] or [fields]


def is_record_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(e, dict) for e in value)


def _format_bytes(value: bytes) -> str:
    text = value.decode(errors="replace")
    if text.isprintable() and "\N{REPLACEMENT CHARACTER}" not in text:
        return text
    return str(UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()
