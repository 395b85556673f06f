"""Short-lived signed tokens (JWTs), for one user's browser or for a dashboard session."""

import hmac
import time
from contextlib import suppress
from typing import Literal

import jwt

from armlane.storage.api_keys import ApiKeys

ALGORITHM = "HS256"

type Audience = Literal["browser", "dashboard"]


def sign_token(keys: ApiKeys, audience: Audience, subject: str, lifetime_seconds: int) -> str:
    # The system clock rather than an injected one, because PyJWT checks `exp` against it.
    claims = {"aud": audience, "sub": subject, "exp": int(time.time()) + lifetime_seconds}
    return jwt.encode(claims, _derive_signing_keys(keys)[0])


def verify_token(keys: ApiKeys, audience: Audience, token: str | bytes) -> str | None:
    """Return the subject, or None if the token is forged, expired or for another audience."""
    for signing_key in _derive_signing_keys(keys):
        with suppress(jwt.InvalidTokenError):
            claims = jwt.decode(token, signing_key, audience=audience)
            return str(claims["sub"])
    return None


def _derive_signing_keys(keys: ApiKeys) -> list[jwt.Key]:
    """Return a signing key for each pair of an admin key and an API key, the primary pair first.

    So removing either key revokes its tokens, and the API key alone cannot forge one.
    """
    # Not `Key.load`, which refuses a digest that happens to look like an encoded public key.
    return [
        jwt.Key.from_secret(hmac.digest(admin_key, api_key, "sha256"), ALGORITHM)
        for admin_key in keys.keys_by_role["admin"]
        for api_key in keys.keys_by_role["api"]
    ]
