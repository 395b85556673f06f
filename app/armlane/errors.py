"""Errors that are reported to users as a message, without a traceback."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any, Self

MAX_FIELD_PATH_LENGTH = 200


class ErrorCode(StrEnum):
    """The stable, machine-readable kind of an error: `error.code` in an HTTP reply."""

    INVALID_INPUT = auto()
    UNKNOWN_FIELD = auto()
    MISSING_FIELD = auto()
    MALFORMED_JSON = auto()
    UNKNOWN_PLACEMENT = auto()
    UNKNOWN_ARM = auto()
    UNKNOWN_EXPERIMENT = auto()
    UNKNOWN_PAGE = auto()
    FIT_FAILED = auto()
    BAD_REQUEST = auto()
    UNAUTHENTICATED = auto()
    FORBIDDEN = auto()
    NOT_FOUND = auto()
    METHOD_NOT_ALLOWED = auto()
    TOO_LARGE = auto()
    RATE_LIMITED = auto()
    UNAVAILABLE = auto()
    OVERLOADED = auto()
    INTERNAL_ERROR = auto()


_CODE_BY_PYDANTIC_TYPE = {
    "extra_forbidden": ErrorCode.UNKNOWN_FIELD,
    "missing": ErrorCode.MISSING_FIELD,
    "json_invalid": ErrorCode.MALFORMED_JSON,
}


class ArmlaneError(Exception):
    """The base class. `cause` says what is wrong and, where there is one, the fix."""

    code = ErrorCode.INTERNAL_ERROR

    def __init__(self, cause: str, field: str | None = None, code: ErrorCode | None = None) -> None:
        super().__init__(cause, field, code)
        self.cause = cause
        self.field = field
        if code is not None:
            self.code = code

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}" if self.field else self.cause


class InputError(ArmlaneError):
    """A file, setting, option or request is invalid. A retry cannot succeed."""

    code = ErrorCode.INVALID_INPUT

    @classmethod
    def from_validation_error(cls, details: Mapping[str, Any]) -> Self:
        """Convert one entry of pydantic's `errors()`. The input is omitted: it may be a secret."""
        field = ".".join(str(part) for part in details["loc"])[:MAX_FIELD_PATH_LENGTH]
        code = _CODE_BY_PYDANTIC_TYPE.get(details["type"], ErrorCode.INVALID_INPUT)
        if code is ErrorCode.UNKNOWN_FIELD:
            cause = "Unknown field"
        else:
            cause = details["msg"].removeprefix("Value error, ")
        return cls(cause, field or None, code)


class UnstorableError(InputError):
    """SQL refuses a value of a record. The same write without that record can succeed."""


class UnavailableError(ArmlaneError):
    """A store or the worker is unavailable. A retry may succeed."""

    code = ErrorCode.UNAVAILABLE
