"""Authentication and authorisation, by key or by browser token."""

from collections import Counter
from collections.abc import Collection
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from armlane.api.error_handlers import create_error_response
from armlane.api.tokens import verify_token
from armlane.common.clock import Clock
from armlane.storage.api_keys import ApiKeys

PUBLIC_PATHS = frozenset(
    {"/healthz", "/readyz", "/openapi.json", "/docs", "/client.js", "/client.d.ts", "/dashboard"}
)
"""The dashboard has its own sign-in. Every other path needs a key, even if it does not exist."""
MAX_TOKEN_CALLS_PER_MINUTE = 600
"""For each user in each process."""


class RateLimiter:
    """Counts each user's calls in fixed one-minute windows."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._minute = 0
        self._call_counts: Counter[str] = Counter()

    def count_call(self, user_id: str) -> None:
        """Raise HTTPException if the call exceeds the user's limit."""
        minute, second = divmod(int(self._clock()), 60)
        if minute != self._minute:
            self._minute = minute
            self._call_counts.clear()
        self._call_counts[user_id] += 1
        if self._call_counts[user_id] > MAX_TOKEN_CALLS_PER_MINUTE:
            raise HTTPException(
                HTTPStatus.TOO_MANY_REQUESTS,
                f"A user's tokens can make at most {MAX_TOKEN_CALLS_PER_MINUTE} calls a minute",
                headers={"Retry-After": str(60 - second)},
            )


class Authenticator:
    def __init__(self, keys: ApiKeys, token_paths: Collection[str], clock: Clock) -> None:
        """`token_paths` are the paths that accept a browser token."""
        self._keys = keys
        self._token_paths = token_paths
        self._rate_limiter = RateLimiter(clock)

    def authenticate(self, path: str, authorization: bytes) -> str | None:
        """Return the user id that a browser token is restricted to, or None for a key.

        Raises HTTPException if the `authorization` header does not grant access to `path`.
        """
        scheme, _, credential = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise _create_unauthenticated_error(
                "Send a key in the header `Authorization: Bearer KEY`"
            )
        role = self._keys.get_role(credential)
        if role is None:
            return self._authenticate_token(path, credential)
        if role != "admin" and path.startswith("/admin"):
            raise HTTPException(HTTPStatus.FORBIDDEN, "This path requires the admin key")
        return None

    def _authenticate_token(self, path: str, token: bytes) -> str:
        user_id = verify_token(self._keys, "browser", token)
        if user_id is None:
            raise _create_unauthenticated_error("The key is invalid, or the token has expired")
        if path not in self._token_paths:
            raise HTTPException(
                HTTPStatus.FORBIDDEN, "This path requires a key, not a browser token"
            )
        self._rate_limiter.count_call(user_id)
        return user_id


class AuthMiddleware:
    """Refuses unauthorised requests before they are routed and before their bodies are read."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app = app
        self._authenticator = authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not is_public_path(scope["path"]):
            authorization = dict(scope["headers"]).get(b"authorization", b"")
            try:
                self._authenticator.authenticate(scope["path"], authorization)
            except HTTPException as error:
                await create_error_response(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)


def is_public_path(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(("/dashboard/", "/docs/"))


def require_token_user(user_id: str, token_user_id: str) -> None:
    """Raise HTTPException if a request names a `user_id` other than that of its token."""
    if user_id != token_user_id:
        raise HTTPException(HTTPStatus.FORBIDDEN, "The token is for another user")


def _create_unauthenticated_error(message: str) -> HTTPException:
    return HTTPException(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})
