"""Signing in and out."""

from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, Query, Request
from starlette.responses import RedirectResponse, Response

from armlane.api.dependencies import ServiceDependency
from armlane.dashboard.page_route import create_page_router, render_sign_in_page
from armlane.dashboard.session import (
    CsrfToken,
    clear_session_cookie,
    create_session_token,
    read_form,
    read_verified_form,
    revoke_session,
    start_session,
    verify_session,
)
from armlane.dashboard.urls import redirect_to_page, restrict_to_console

MAX_SIGN_IN_BYTES = 16 << 10

router = create_page_router()


@router.get("/sign-in")
async def leave_sign_in_page() -> Response:
    """Every page shows the sign-in form itself while there is no session."""
    return redirect_to_page()


@router.post("/sign-in")
async def sign_in_with_key(request: Request, services: ServiceDependency) -> Response:
    form = await read_form(request, MAX_SIGN_IN_BYTES)
    next_url = restrict_to_console(form.get("next", ""))
    key = form.get("key", "").strip()
    if services.keys.get_role(key.encode()) != "admin":
        return render_sign_in_page(next_url, is_key_invalid=True)
    response = RedirectResponse(next_url, HTTPStatus.SEE_OTHER)
    start_session(request, response, create_session_token(services.keys))
    return response


@router.get("/enter")
async def sign_in_with_link(
    request: Request,
    services: ServiceDependency,
    ticket: str = "",
    next_url: Annotated[str, Query(alias="next")] = "",
) -> Response:
    """`ticket` is a session token, as in the link that `armlane demo` prints."""
    response = RedirectResponse(restrict_to_console(next_url), HTTPStatus.SEE_OTHER)
    if await verify_session(services, ticket):
        start_session(request, response, ticket)
    return response


@router.post("/sign-out", dependencies=[Depends(read_verified_form)])
async def sign_out(
    request: Request, services: ServiceDependency, csrf_token: CsrfToken
) -> Response:
    await revoke_session(services, csrf_token)
    response = redirect_to_page()
    clear_session_cookie(request, response)
    return response
