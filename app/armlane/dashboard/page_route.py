"""Routes that a browser navigates to, which fail with a page instead of JSON."""

import re
from dataclasses import replace
from http import HTTPStatus
from typing import override

from fastapi import APIRouter, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from armlane.api.error_handlers import convert_validation_error, get_http_status
from armlane.api.json_route import RouteHandler
from armlane.dashboard.page import Page
from armlane.dashboard.rendering import render_template
from armlane.dashboard.urls import DASHBOARD_PATH
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.errors import ArmlaneError

_LEADING_PARAMETER = re.compile(r"\w+(?==)")


class PageRoute(APIRoute):
    @override
    def get_route_handler(self) -> RouteHandler:
        call_endpoint = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                return await call_endpoint(request)
            except (ValidationError, RequestValidationError) as error:
                return _render_error(request, convert_validation_error(error)[0])
            except ArmlaneError as error:
                return _render_error(request, error)
            except HTTPException as error:
                if error.status_code != HTTPStatus.SEE_OTHER:
                    return _render_error(request, ArmlaneError(error.detail), error.status_code)
                if request.method != "GET":
                    raise
                return render_sign_in_page(f"{request.url.path}?{request.url.query}".rstrip("?"))

        return handle_request


def create_page_router() -> APIRouter:
    return APIRouter(prefix=DASHBOARD_PATH, route_class=PageRoute)


def render_sign_in_page(next_url: str, *, is_key_invalid: bool = False) -> Response:
    status = HTTPStatus.UNAUTHORIZED if is_key_invalid else HTTPStatus.OK
    return render_template("sign_in.html", status, next_url=next_url, is_key_invalid=is_key_invalid)


def find_invalid_field(error: ArmlaneError) -> str:
    """Return the name of the form field that `error` is about, or an empty string."""
    if error.field:
        return error.field.removeprefix("query.").partition(".")[0]
    # A check of several fields has no location, but its message starts with the one at fault.
    match = _LEADING_PARAMETER.match(error.cause)
    return match[0] if match else ""


def _render_error(request: Request, error: ArmlaneError, status: int | None = None) -> Response:
    """console.js moves the message of this page to the field that it names."""
    page: Page | None = getattr(request.state, "page", None)
    if page and page.placement not in page.epoch.plans:
        page = replace(page, placement=DEFAULT_PLACEMENT)
    return render_template(
        "error.html",
        status or get_http_status(error),
        page=page,
        message=str(error).removeprefix("query."),
        field=find_invalid_field(error),
    )
