"""Serves the high-traffic routes without FastAPI, whose overhead exceeds a recommendation's cost.

The routes are still ordinary FastAPI endpoints, so OpenAPI describes the type that validates them.
"""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import orjson
from starlette.types import ASGIApp, Receive, Scope, Send

from armlane.api.auth import Authenticator
from armlane.api.error_handlers import create_error_response
from armlane.api.json_route import EMPTY_OBJECT, reject_unknown_parameters
from armlane.api.request_body import (
    MAX_BODY_BYTES,
    MAX_BROWSER_BODY_BYTES,
    BodyMemoryBudget,
    read_body,
)
from armlane.api.request_metrics import get_duration_histogram
from armlane.serving.container import ServiceContainer

_JSON_CONTENT_TYPE = (b"content-type", b"application/json")


@dataclass(frozen=True, kw_only=True)
class FastRoute[Body]:
    """A POST route without query parameters. Browser tokens are valid on these routes only."""

    path: str
    parse_body: Callable[[bytes], Body]
    enforce_token_scope: Callable[[Body, str, ServiceContainer], None]
    """Restricts a body to the user id of a browser token, or raises HTTPException."""
    endpoint: Callable[[Body, ServiceContainer], Awaitable[object]]
    """Returns a value that orjson can serialise."""


class FastPathMiddleware:
    """Authenticates, parses and answers the requests to `routes`, and passes all others on."""

    def __init__(
        self,
        app: ASGIApp,
        routes: Iterable[FastRoute[Any]],
        services: ServiceContainer,
        authenticator: Authenticator,
        body_memory_budget: BodyMemoryBudget,
    ) -> None:
        self._app = app
        self._routes_by_path = {route.path: route for route in routes}
        self._services = services
        self._authenticator = authenticator
        self._body_memory_budget = body_memory_budget

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_post = scope["type"] == "http" and scope["method"] == "POST"
        route = self._routes_by_path.get(scope["path"]) if is_post else None
        if route is None:
            await self._app(scope, receive, send)
            return

        started_at = perf_counter()
        try:
            content = await self._handle_request(route, scope, receive)
        except Exception as error:
            response = create_error_response(error)
            histogram = get_duration_histogram(route.path, int(response.status_code))
            histogram.observe(perf_counter() - started_at)
            await response(scope, receive, send)
            return

        get_duration_histogram(route.path, 200).observe(perf_counter() - started_at)
        headers = [_JSON_CONTENT_TYPE, (b"content-length", b"%d" % len(content))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    async def _handle_request(self, route: FastRoute[Any], scope: Scope, receive: Receive) -> bytes:
        headers = dict(scope["headers"])
        authorization = headers.get(b"authorization", b"")
        token_user_id = self._authenticator.authenticate(route.path, authorization)

        max_bytes = MAX_BODY_BYTES if token_user_id is None else MAX_BROWSER_BODY_BYTES
        declared_bytes = int(headers.get(b"content-length", 0))
        content = await read_body(receive, max_bytes, declared_bytes, self._body_memory_budget)
        reserved_bytes = self._body_memory_budget.reserve(content)
        try:
            body = route.parse_body(content or EMPTY_OBJECT)
            if token_user_id is not None:
                route.enforce_token_scope(body, token_user_id, self._services)
            if scope["query_string"]:
                reject_unknown_parameters(scope["query_string"])
            return orjson.dumps(await route.endpoint(body, self._services))
        finally:
            self._body_memory_budget.release(reserved_bytes)
