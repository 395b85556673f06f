"""HTTP calls to remote arms. A call that fails or times out gives an empty reply."""

import asyncio
import logging
import os
from collections import Counter, defaultdict, deque
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl

import httpx
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from armlane.arms.remote import Remote
from armlane.errors import InputError
from armlane.serving.requests import RecommendationRequest

logger = logging.getLogger(__name__)

MAX_REPLY_BYTES = 1 << 20
MAX_CONCURRENT_CALLS = 100
"""For each arm in each process. Further requests use the fallback immediately."""
EXTRA_CANDIDATE_COUNT = 20
"""Requested beyond the list length, to replace items that are hidden or already consumed."""
RECENT_CALL_COUNT = 200
KEY_VARIABLE_PREFIX = "ARMLANE_REMOTE_KEY_"


class RemoteCallCounts(NamedTuple):
    call_count: int
    error_count: int


class RemoteCallError(Exception):
    """A failed call, with a message that is safe to log."""


def _extract_item_id(entry: Any) -> Any:
    return entry.get("item_id") if isinstance(entry, dict) else entry


class _ReplyBody(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    items: list[Annotated[str, BeforeValidator(_extract_item_id)]]
    """Ids, or objects with an `item_id`."""


class RemoteArmClient:
    def __init__(self) -> None:
        self._http: httpx.AsyncClient | None = None
        self._call_counts: Counter[str] = Counter()
        self._failures_by_arm: dict[str, deque[bool]] = defaultdict(
            lambda: deque(maxlen=RECENT_CALL_COUNT)
        )
        """Whether each recent call failed, oldest first."""

    def get_call_counts(self) -> dict[str, RemoteCallCounts]:
        """Return the counts of each arm's recent calls from this process."""
        return {
            arm_name: RemoteCallCounts(call_count=len(failures), error_count=sum(failures))
            for arm_name, failures in self._failures_by_arm.items()
        }

    async def fetch_item_ids(
        self, arm_name: str, arm: Remote, request: RecommendationRequest
    ) -> list[str]:
        """Return the arm's items, best first. Only the first of consecutive failures is logged."""
        failures = self._failures_by_arm[arm_name]
        self._call_counts[arm_name] += 1
        try:
            if self._call_counts[arm_name] > MAX_CONCURRENT_CALLS:
                raise RemoteCallError(f"{MAX_CONCURRENT_CALLS} calls are already in progress")
            async with asyncio.timeout(arm.timeout_seconds):
                content = await self._post_request(arm_name, arm, request)
            item_ids = _ReplyBody.model_validate_json(content).items
        except (RemoteCallError, OSError, httpx.HTTPError, ValueError) as error:
            if not (failures and failures[-1]):
                cause = _describe_error(error)
                logger.warning("Remote arm %s failed, so it uses the fallback: %s", arm_name, cause)
            failures.append(True)
            return []
        finally:
            self._call_counts[arm_name] -= 1
        failures.append(False)
        return item_ids

    async def close(self) -> None:
        if self._http is not None:
            await self._http.aclose()

    def _get_http_client(self) -> httpx.AsyncClient:
        # Created on first use, because it loads the CA certificates and few processes need it.
        if self._http is None:
            self._http = httpx.AsyncClient(
                timeout=None,
                limits=httpx.Limits(max_connections=None),
                # The client serves all users, so a cookie would pass from one to the next.
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                # SSL_CERT_FILE and SSL_CERT_DIR apply, but proxies and .netrc do not.
                verify=httpx.create_ssl_context(trust_env=True),
                trust_env=False,
            )
        return self._http

    async def _post_request(
        self, arm_name: str, arm: Remote, request: RecommendationRequest
    ) -> bytes:
        async with self._get_http_client().stream(
            "POST", str(arm.url), json=_build_body(request), headers=_build_headers(arm_name)
        ) as response:
            if not response.is_success:
                raise RemoteCallError(f"the status is {response.status_code}; expected 2xx")
            content = bytearray()
            async for chunk in response.aiter_raw():
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    raise RemoteCallError(f"the reply is over {MAX_REPLY_BYTES:,} bytes")
        return bytes(content)


def _build_body(request: RecommendationRequest) -> dict[str, Any]:
    """Return the JSON body of the remote-arm protocol, which omits empty fields."""
    body: dict[str, Any] = {
        "user_id": request.user_id,
        "n": request.list_length + EXTRA_CANDIDATE_COUNT,
        "placement": request.placement,
    }
    if request.context:
        body["context"] = dict(parse_qsl(request.context))
    if filters := request.filters:
        forwarded_filters = {
            "categories": filters.categories,
            "exclude_categories": filters.exclude_categories,
            "candidates": filters.candidates,
            "exclude": filters.exclude,
        }
        body |= {name: values for name, values in forwarded_filters.items() if values}
    if request.anchor_item_id:
        body["item_id"] = request.anchor_item_id
    if request.basket_item_ids:
        body["item_ids"] = request.basket_item_ids
    return body


def _build_headers(arm_name: str) -> dict[str, str]:
    # A compressed reply could expand beyond MAX_REPLY_BYTES.
    headers = {"Accept-Encoding": "identity"}
    if key := os.environ.get(KEY_VARIABLE_PREFIX + arm_name.upper().replace("-", "_")):
        headers["Authorization"] = f"Bearer {key}"
    return headers


def _describe_error(error: Exception) -> str:
    match error:
        case RemoteCallError():
            return str(error)
        case ValidationError():
            return str(InputError.from_validation_error(error.errors()[0]))
        case _:
            # The message of an httpx error can quote the Authorization header.
            return type(error).__name__
