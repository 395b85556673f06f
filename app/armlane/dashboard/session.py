"""Cookie sessions for administrators, and CSRF protection for their forms."""

import asyncio
import secrets
from hmac import compare_digest
from http import HTTPStatus
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from starlette.exceptions import HTTPException
from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.api.request_body import read_body
from armlane.api.tokens import sign_token, verify_token
from armlane.dashboard.urls import DASHBOARD_PATH, get_scheme
from armlane.serving.container import ServiceContainer
from armlane.storage.api_keys import ApiKeys

SESSION_COOKIE = "armlane_session"
SESSION_SECONDS = 12 * 3600
MAX_FORM_BYTES = 1 << 20


def create_session_token(keys: ApiKeys) -> str:
    """Return a token whose subject is a random CSRF token, which also identifies the session."""
    return sign_token(keys, "dashboard", secrets.token_urlsafe(), SESSION_SECONDS)


def start_session(request: Request, response: Response, session_token: str) -> None:
    _set_session_cookie(request, response, session_token, SESSION_SECONDS)


def clear_session_cookie(request: Request, response: Response) -> None:
    _set_session_cookie(request, response, "", max_age=0)


async def revoke_session(services: ServiceContainer, csrf_token: str) -> None:
    """Make every replica refuse the session's token, in a cookie or in a link."""
    now = services.clock()
    await asyncio.to_thread(
        services.sessions.revoke_session, csrf_token, now=now, expires_at=now + SESSION_SECONDS
    )


async def verify_session(services: ServiceContainer, session_token: str) -> str | None:
    """Return the session's CSRF token, or None if the session is invalid, expired or revoked."""
    csrf_token = verify_token(services.keys, "dashboard", session_token)
    if csrf_token is None or await asyncio.to_thread(services.sessions.is_revoked, csrf_token):
        return None
    return csrf_token


def _set_session_cookie(request: Request, response: Response, value: str, max_age: int) -> None:
    response.set_cookie(
        SESSION_COOKIE,
        value,
        max_age=max_age,
        path=DASHBOARD_PATH,
        secure=get_scheme(request) == "https",
        httponly=True,
        samesite="lax",
    )


async def read_form(request: Request, max_bytes: int = MAX_FORM_BYTES) -> dict[str, str]:
    """Return the fields of a URL-encoded form, without the empty ones."""
    content = await read_body(request.receive, max_bytes)
    return dict(parse_qsl(content.decode("latin-1")))


async def _get_csrf_token(request: Request, services: ServiceDependency) -> str | None:
    return await verify_session(services, request.cookies.get(SESSION_COOKIE, ""))


type OptionalCsrfToken = Annotated[str | None, Depends(_get_csrf_token)]
"""The session's CSRF token, or None without a valid session."""


async def _require_csrf_token(csrf_token: OptionalCsrfToken) -> str:
    if csrf_token is None:
        raise HTTPException(HTTPStatus.SEE_OTHER, "Sign in first", {"Location": DASHBOARD_PATH})
    return csrf_token


type CsrfToken = Annotated[str, Depends(_require_csrf_token)]
"""The session's CSRF token. A request without a valid session is redirected to the sign-in page."""


async def read_verified_form(request: Request, csrf_token: CsrfToken) -> dict[str, str]:
    form = await read_form(request)
    require_matching_token(form.pop("csrf", ""), csrf_token)
    return form


def require_matching_token(received_token: str, csrf_token: str) -> None:
    if not compare_digest(received_token.encode(), csrf_token.encode()):
        raise HTTPException(
            HTTPStatus.FORBIDDEN, "The form's CSRF token is not this session's; reload the page"
        )


type VerifiedForm = Annotated[dict[str, str], Depends(read_verified_form)]
