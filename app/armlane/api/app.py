"""Assembles the ASGI application.

A request passes through CORS, the fast path, duration metrics, authentication and FastAPI, in that
order. The fast path answers its own routes, with its own authentication and metrics.
"""

from http import HTTPStatus
from importlib.metadata import version
from importlib.resources import files

from fastapi import APIRouter, FastAPI, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp

from armlane.api.auth import Authenticator, AuthMiddleware
from armlane.api.error_handlers import describe_error_responses, handle_exception
from armlane.api.fast_path import FastPathMiddleware
from armlane.api.json_route import JsonRoute
from armlane.api.openapi import StableSchemaApp
from armlane.api.reference import add_reference
from armlane.api.request_body import BodyMemoryBudget
from armlane.api.request_metrics import Operation, RequestDurationMiddleware
from armlane.api.routes import (
    admin,
    experiments,
    feedback,
    health,
    imports,
    items,
    metrics,
    recommend,
    rules,
    users,
)
from armlane.errors import ArmlaneError
from armlane.serving.container import ServiceContainer

CORS_MAX_AGE_SECONDS = 7200

FAST_ROUTES = (
    recommend.RECOMMEND_ROUTE,
    recommend.SIMILAR_ROUTE,
    recommend.PAGE_ROUTE,
    feedback.FEEDBACK_ROUTE,
)
AUTHENTICATED_ROUTERS = (
    recommend.router,
    feedback.router,
    items.router,
    users.router,
    admin.router,
    experiments.router,
    rules.router,
    imports.router,
    metrics.router,
)
AUTHENTICATED_ERROR_RESPONSES = describe_error_responses(
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.CONTENT_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_CONTENT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.SERVICE_UNAVAILABLE,
)
HANDLED_EXCEPTIONS = (
    HTTPException,
    RequestValidationError,
    ValidationError,
    ArmlaneError,
    Exception,
)
"""The specific types are listed because Starlette re-raises what only `Exception` matches."""


def create_app(services: ServiceContainer, dashboard_router: APIRouter) -> ASGIApp:
    body_memory_budget = BodyMemoryBudget()
    token_paths = {route.path for route in FAST_ROUTES}
    authenticator = Authenticator(services.keys, token_paths, services.clock)

    app: ASGIApp = _create_fastapi_app(services, dashboard_router, body_memory_budget)
    app = AuthMiddleware(app, authenticator)
    app = RequestDurationMiddleware(app, _find_operations_with_body())
    app = FastPathMiddleware(app, FAST_ROUTES, services, authenticator, body_memory_budget)
    if services.settings.cors_origins:
        app = CORSMiddleware(
            app,
            allow_origins=services.settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
            max_age=CORS_MAX_AGE_SECONDS,
        )
    return app


def _create_fastapi_app(
    services: ServiceContainer, dashboard_router: APIRouter, body_memory_budget: BodyMemoryBudget
) -> FastAPI:
    app = StableSchemaApp(
        title="Armlane",
        summary="A recommendation service that runs its own experiments",
        version=version("armlane"),
        lifespan=lambda _: services.run(),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(HANDLED_EXCEPTIONS, handle_exception),
    )
    app.state.services = services
    app.state.body_memory_budget = body_memory_budget

    # This only declares the scheme in OpenAPI. The middleware enforces it.
    bearer_scheme = Security(HTTPBearer(auto_error=False))
    for router in AUTHENTICATED_ROUTERS:
        app.include_router(
            router, dependencies=[bearer_scheme], responses=AUTHENTICATED_ERROR_RESPONSES
        )
    app.include_router(health.router)
    add_reference(app)
    app.include_router(dashboard_router, include_in_schema=False)
    app.add_api_route("/client.js", _get_browser_client, include_in_schema=False)
    app.add_api_route("/client.d.ts", _get_browser_client_types, include_in_schema=False)
    return app


def _find_operations_with_body() -> set[Operation]:
    return {
        Operation(method=method, path=route.path)
        for router in AUTHENTICATED_ROUTERS
        for route in router.routes
        if isinstance(route, JsonRoute) and route.body_field is not None
        for method in route.methods or ()
    }


async def _get_browser_client() -> Response:
    return _create_file_response("client.js", media_type="text/javascript")


async def _get_browser_client_types() -> Response:
    return _create_file_response("client.d.ts", media_type="text/plain")


def _create_file_response(filename: str, media_type: str) -> Response:
    content = (files("armlane.api") / filename).read_bytes()
    return Response(content, headers={"Cache-Control": "max-age=3600"}, media_type=media_type)
