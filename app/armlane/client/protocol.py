"""One HTTP call with its retries, without I/O, so that both clients run the same code.

An operation is a generator. It yields a `Request`, and is sent the response or the transport's
error, or it yields the seconds to sleep. Its return value is the result.
"""

import json
import random
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from http import HTTPStatus
from typing import Any, NamedTuple
from uuid import UUID

import httpx

from armlane.client.errors import ApiError, ApiInputError, ApiUnavailableError
from armlane.errors import ErrorCode, InputError

LOOPBACK_HOSTS = frozenset({"127.0.0.1", "localhost", "::1"})
TRANSPORT_ERRORS = (httpx.HTTPError, UnicodeError)
"""The latter is raised for an invalid host name."""
TRANSIENT_STATUSES = frozenset(
    {HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT}
)
BASE_DELAY_SECONDS = 0.1
MAX_DELAY_SECONDS = 10


class Request(NamedTuple):
    method: str
    path: str
    options: Mapping[str, Any]
    """Keyword arguments for httpx."""


type Outcome = httpx.Response | Exception
type Operation[Result] = Generator[Request | float, Any, Result]


def build_http_options(url: str, key: str, timeout: float) -> dict[str, Any]:
    """Return the arguments of an httpx client."""
    try:
        base_url = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise InputError(f"url={url!r} is not a valid URL: {error}") from None
    return {
        "base_url": base_url,
        "headers": {"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
        "timeout": timeout,
        # A proxy from the environment could not reach this machine's loopback address.
        "trust_env": base_url.host not in LOOPBACK_HOSTS,
    }


@dataclass(frozen=True)
class Caller:
    url: str
    max_retry_count: int

    def call_route(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        is_idempotent: bool = False,
        **options: Any,
    ) -> Operation[Any]:
        """Return the reply's JSON. A call that may have arrived is retried only if idempotent."""
        if body is not None:
            options["content"] = _encode_body(body)
        request = Request(method, path, options)
        outcome: Outcome = yield request
        for retry_index in range(self.max_retry_count):
            if not _can_retry(outcome, is_idempotent=is_idempotent or method == "GET"):
                break
            yield _get_delay_seconds(outcome, retry_index)
            outcome = yield request
        return self._parse_outcome(outcome, f"{method} {path}")

    def _parse_outcome(self, outcome: Outcome, operation: str) -> Any:
        if isinstance(outcome, Exception):
            raise ApiUnavailableError(self._describe_missing_service(outcome)) from None
        try:
            content = outcome.json()
            if outcome.is_success:
                return content
            api_error = _parse_error(content["error"], outcome, operation)
        except (ValueError, LookupError, TypeError) as error:
            # The reply came from a proxy or from another program.
            cause = self._describe_missing_service(error)
            api_error = ApiUnavailableError(cause, status=outcome.status_code, operation=operation)
        raise api_error

    def _describe_missing_service(self, error: Exception) -> str:
        return f"No Armlane service answers at {self.url}: {error}"


def _encode_body(body: object) -> bytes:
    try:
        text = json.dumps(body, ensure_ascii=False, allow_nan=False, default=_convert_value)
        return text.encode()
    except (TypeError, ValueError) as error:
        raise ApiInputError(f"The request cannot be encoded as JSON: {error}") from None


def _convert_value(value: object) -> object:
    match value:
        case date():
            return value.isoformat()
        case Decimal():
            return float(value)
        case UUID():
            return str(value)
        case _ if hasattr(value, "tolist"):  # a NumPy scalar or array
            return value.tolist()
    raise TypeError(f"{value!r:.80} has the unsupported type {type(value).__name__}")


def _can_retry(outcome: Outcome, *, is_idempotent: bool) -> bool:
    match outcome:
        case httpx.ConnectError() | httpx.ConnectTimeout():
            return True
        case httpx.Response():
            return is_idempotent and outcome.status_code in TRANSIENT_STATUSES
        case _:
            return is_idempotent and isinstance(outcome, httpx.TransportError)


def _get_delay_seconds(outcome: Outcome, retry_index: int) -> float:
    """Exponential backoff with jitter, after the time that `Retry-After` asks for."""
    headers = outcome.headers if isinstance(outcome, httpx.Response) else httpx.Headers()
    retry_after = headers.get("Retry-After", "")
    requested_seconds = int(retry_after) if retry_after.isdecimal() else 0
    backoff_seconds = random.uniform(0, BASE_DELAY_SECONDS * 2**retry_index)
    return min(requested_seconds + backoff_seconds, MAX_DELAY_SECONDS)


def _parse_error(details: dict[str, Any], response: httpx.Response, operation: str) -> ApiError:
    error_type = ApiInputError if response.is_client_error else ApiUnavailableError
    return error_type(
        cause=details["message"],
        field=details["field"],
        # A service of another version can send an unknown code, or none.
        code=ErrorCode(details["code"]) if details.get("code") in ErrorCode else None,
        status=response.status_code,
        operation=operation,
    )
