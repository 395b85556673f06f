"""An example shop: one page, and the routes that a site's own server must provide for it.

Anyone who can reach it can sign in as any user, so it accepts loopback host names only.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from socket import socket
from threading import Thread
from typing import Annotated

import uvicorn
from fastapi import Cookie, FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, PlainTextResponse

from armlane.charts import STYLE_SHEET, create_template_environment
from armlane.client import ApiError, Client

USER_COOKIE = "shopper"
ANONYMOUS_ID_PREFIX = "visitor-"
SHUTDOWN_TIMEOUT_SECONDS = 2

UserCookie = Annotated[str, Cookie(alias=USER_COOKIE)]


def create_shop_app(client: Client, armlane_url: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    template = create_template_environment("armlane.lab").get_template("shop.html")

    @app.get("/", response_class=HTMLResponse)
    def render_home_page(response: Response, user_id: UserCookie = "") -> str:
        if not user_id:
            user_id = ANONYMOUS_ID_PREFIX + secrets.token_hex(4)
            _set_user_cookie(response, user_id)
        return template.render(
            style_sheet=STYLE_SHEET, armlane_url=armlane_url.rstrip("/"), user_id=user_id
        )

    @app.post("/token", response_class=PlainTextResponse)
    def create_token(user_id: UserCookie) -> str:
        return client.token(user_id)

    @app.post("/sign-in")
    def sign_in_user(response: Response, user: str, previous_user_id: UserCookie) -> None:
        if previous_user_id.startswith(ANONYMOUS_ID_PREFIX) and previous_user_id != user:
            client.merge(previous_user_id, user)
        _set_user_cookie(response, user)

    @app.exception_handler(ApiError)
    def report_failed_call(_request: Request, error: ApiError) -> Response:
        return PlainTextResponse(str(error), HTTPStatus.BAD_GATEWAY)

    return app


@contextmanager
def serve_in_background(app: FastAPI, listener: socket) -> Iterator[None]:
    """Serve `app` on the bound socket `listener`, from a thread, until the context exits."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    # Listening first queues the connections that arrive before the server has started.
    listener.listen()
    thread = Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(SHUTDOWN_TIMEOUT_SECONDS)


def _set_user_cookie(response: Response, user_id: str) -> None:
    response.set_cookie(USER_COOKIE, user_id, httponly=True, samesite="strict")
