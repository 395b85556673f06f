"""The FastAPI route class of the endpoints that take a JSON body."""

from collections.abc import Callable, Collection, Coroutine
from typing import Any, get_type_hints, override
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.datastructures import MutableHeaders

from armlane.api.request_body import MAX_BODY_BYTES, BodyMemoryBudget, read_body
from armlane.errors import ErrorCode, InputError

EMPTY_OBJECT = b"{}"

type RouteHandler = Callable[[Request], Coroutine[Any, Any, Response]]


class JsonRoute(APIRoute):
    """Parses the endpoint's `body` parameter by the same rules as the fast path.

    The body is JSON whatever its Content-Type, and an empty one means `{}`. Pydantic's parser reads
    it, because the one that FastAPI uses accepts lone surrogates and has no limit on nesting.
    """

    @override
    def get_route_handler(self) -> RouteHandler:
        call_endpoint = super().get_route_handler()
        if self.body_field is None:
            return call_endpoint
        body_type = get_type_hints(self.endpoint, include_extras=True)["body"]
        body_adapter = TypeAdapter[Any](body_type)
        query_parameters = {parameter.alias for parameter in self.dependant.query_params}

        async def handle_request(request: Request) -> Response:
            budget: BodyMemoryBudget = request.app.state.body_memory_budget
            declared_bytes = int(request.headers.get("content-length", 0))
            content = await read_body(request.receive, MAX_BODY_BYTES, declared_bytes, budget)
            reserved_bytes = budget.reserve(content)
            try:
                body = body_adapter.validate_json(content or EMPTY_OBJECT)
                reject_unknown_parameters(request.scope["query_string"], query_parameters)
                return await call_endpoint(_ParsedRequest(request, body))
            finally:
                budget.release(reserved_bytes)

        return handle_request


def reject_unknown_parameters(query_string: bytes, known_names: Collection[str] = ()) -> None:
    """Raise InputError for an unknown query parameter, which was probably meant for the body."""
    for name, _ in parse_qsl(query_string.decode("latin-1"), keep_blank_values=True):
        if name not in known_names:
            raise InputError("Unknown query parameter", name, ErrorCode.UNKNOWN_FIELD)


class _ParsedRequest(Request):
    """Hands FastAPI a body that is already validated. Pydantic passes model instances through."""

    def __init__(self, request: Request, parsed_body: Any) -> None:
        # FastAPI calls `json` only for this content type, and only if `body` is not empty.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._parsed_body = parsed_body

    @override
    async def body(self) -> bytes:
        return EMPTY_OBJECT

    @override
    async def json(self) -> Any:
        return self._parsed_body
