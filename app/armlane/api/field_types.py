"""The validated types that the requests of several endpoints share.

They are plain aliases because pydantic publishes a `type` statement as a separate OpenAPI schema.
"""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from armlane.data.limits import (
    MAX_CATEGORY_COUNT,
    MAX_ID_LENGTH,
    MAX_TEXT_LENGTH,
    validate_json_depth,
)
from armlane.data.placeholder_ids import reject_placeholder_id

MAX_ARRAY_LENGTH = 10_000
MAX_PAGE_SIZE = 1000
MIN_YEAR = 1900
MAX_YEAR = 2999


class RequestBody(BaseModel):
    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


def _convert_integer_to_text(value: Any) -> Any:
    # Not `isinstance`, which would accept booleans.
    return str(value) if type(value) is int else value


def _reject_nul(text: str) -> str:
    # PostgreSQL cannot store it.
    if "\0" in text:
        raise ValueError("Text cannot contain the NUL character")
    return text


def _validate_id(text: str) -> str:
    return reject_placeholder_id(_reject_nul(text))


def _normalise_timestamp(timestamp: datetime | None) -> datetime | None:
    if timestamp is None:
        return None
    if not MIN_YEAR <= timestamp.year <= MAX_YEAR:
        raise ValueError(f"The year is {timestamp.year}; expected {MIN_YEAR} to {MAX_YEAR}")
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


_IdText = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]

Id = Annotated[
    _IdText,
    AfterValidator(_validate_id),
    BeforeValidator(_convert_integer_to_text, json_schema_input_type=_IdText | int),
]
"""An id in a JSON body, where the number 42 means "42"."""
QueryId = Annotated[_IdText, AfterValidator(_reject_nul)]
"""It can be a placeholder, so that records which are stored under one can be read and deleted."""
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH), AfterValidator(_reject_nul)]
Categories = Annotated[list[Text], Field(max_length=MAX_CATEGORY_COUNT)]
JsonObject = Annotated[dict[str, JsonValue], AfterValidator(validate_json_depth)]
OptionalTimestamp = Annotated[
    datetime | None, Field(strict=False), AfterValidator(_normalise_timestamp)
]
"""ISO 8601, in UTC unless it has an offset, or Unix time."""

PlacementParameter = Annotated[Text, Query(description="The placement that the call applies to.")]
PageSizeParameter = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
