"""Conversion of every exception to the API's one error format."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from armlane.errors import ArmlaneError, ErrorCode, InputError, UnavailableError

logger = logging.getLogger(__name__)

MAX_INSPECTED_ERROR_COUNT = 50_000
"""Listing more validation errors would take far more memory than the request body did."""
MAX_REPORTED_ERROR_COUNT = 3
RETRY_AFTER_SECONDS = 1

_CODE_BY_STATUS: dict[int, ErrorCode] = {
    HTTPStatus.SEE_OTHER: ErrorCode.UNAUTHENTICATED,  # The dashboard's redirect to its sign-in.
    HTTPStatus.UNAUTHORIZED: ErrorCode.UNAUTHENTICATED,
    HTTPStatus.FORBIDDEN: ErrorCode.FORBIDDEN,
    HTTPStatus.NOT_FOUND: ErrorCode.NOT_FOUND,
    HTTPStatus.METHOD_NOT_ALLOWED: ErrorCode.METHOD_NOT_ALLOWED,
    HTTPStatus.CONTENT_TOO_LARGE: ErrorCode.TOO_LARGE,
    HTTPStatus.TOO_MANY_REQUESTS: ErrorCode.RATE_LIMITED,
    HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE: ErrorCode.TOO_LARGE,
}


class ErrorDetails(BaseModel):
    code: ErrorCode
    field: str | None = Field(description="The invalid field, if there is one.", examples=["n"])
    message: str = Field(examples=["Input should be greater than or equal to 1"])


class ErrorReply(BaseModel):
    error: ErrorDetails


def describe_error_responses(*statuses: HTTPStatus) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` of a route that can fail with `statuses`."""
    return {
        status.value: {"model": ErrorReply, "description": status.phrase} for status in statuses
    }


def get_http_status(error: ArmlaneError) -> HTTPStatus:
    match error:
        case InputError():
            return HTTPStatus.UNPROCESSABLE_CONTENT
        case UnavailableError():
            return HTTPStatus.SERVICE_UNAVAILABLE
        case _:
            return HTTPStatus.INTERNAL_SERVER_ERROR


def convert_validation_error(error: ValidationError | RequestValidationError) -> list[InputError]:
    """Return the first few errors.

    Unknown fields come first: a misspelt field is also reported as missing, which helps less.
    """
    if isinstance(error, ValidationError) and error.error_count() > MAX_INSPECTED_ERROR_COUNT:
        return [InputError(f"{error.error_count():,} fields are unknown or invalid")]
    entries = sorted(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
    return [InputError.from_validation_error(entry) for entry in entries[:MAX_REPORTED_ERROR_COUNT]]


def create_error_response(error: Exception) -> Response:
    match error:
        case HTTPException():
            code = _CODE_BY_STATUS.get(error.status_code, ErrorCode.BAD_REQUEST)
            details = ErrorDetails(code=code, field=None, message=error.detail)
            return _render(error.status_code, details, error.headers)
        case ValidationError() | RequestValidationError():
            return _render_armlane_error(convert_validation_error(error)[0])
        case ArmlaneError():
            return _render_armlane_error(error)
        case _:
            logger.error("Unexpected error while handling a request", exc_info=error)
            message = "Unexpected error; see the service's log for details"
            details = ErrorDetails(code=ErrorCode.INTERNAL_ERROR, field=None, message=message)
            return _render(HTTPStatus.INTERNAL_SERVER_ERROR, details)


async def handle_exception(request: Request, error: Exception) -> Response:
    return create_error_response(error)


def _render_armlane_error(error: ArmlaneError) -> Response:
    status = get_http_status(error)
    details = ErrorDetails(code=error.code, field=error.field, message=error.cause)
    if status is HTTPStatus.SERVICE_UNAVAILABLE:
        return _render(status, details, {"Retry-After": str(RETRY_AFTER_SECONDS)})
    return _render(status, details)


def _render(
    status: int, details: ErrorDetails, headers: Mapping[str, str] | None = None
) -> Response:
    content = ErrorReply(error=details).model_dump_json()
    return Response(content, status, headers, media_type="application/json")
