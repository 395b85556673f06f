"""The blocking client."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, Self, Unpack, cast

import httpx

from armlane import schemas
from armlane.client.operations import Operations
from armlane.client.protocol import (
    TRANSPORT_ERRORS,
    Operation,
    Outcome,
    Request,
    build_http_options,
)


class Client:
    """A thread-safe client. Every method raises ApiError if its call fails.

    A call is retried up to `retries` times, but only where that cannot repeat its effect.
    """

    def __init__(self, url: str, key: str, timeout: float = 60, retries: int = 2) -> None:
        self._http = httpx.Client(**build_http_options(url, key, timeout))
        self._operations = Operations(url, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def recommend(
        self, user_id: str, n: int = 10, **options: Unpack[schemas.RequestOptions]
    ) -> schemas.Recommendation:
        return self._run_operation(self._operations.get_recommendation(user_id, n, options))

    def similar(
        self,
        item_id: str | list[str] | tuple[str, ...],
        user_id: str | None = None,
        n: int = 10,
        **options: Unpack[schemas.RequestOptions],
    ) -> schemas.Recommendation:
        """`item_id` is one item, or a basket."""
        return self._run_operation(self._operations.get_similar_items(item_id, user_id, n, options))

    def get_page(
        self,
        user_id: str,
        lists: Sequence[schemas.PageList],
        **options: Unpack[schemas.CallOptions],
    ) -> schemas.Page:
        """Return the lists of several placements, with no item twice."""
        return self._run_operation(self._operations.get_page(user_id, lists, options))

    def feedback(self, events: Iterable[schemas.FeedbackEvent]) -> schemas.Acknowledgement:
        """Record any number of events. Each batch of 5,000 is committed separately."""
        return self._run_operation(self._operations.send_feedback(events))

    def put_items(self, items: Iterable[schemas.ItemEdit]) -> schemas.ItemCounts:
        """Create or update any number of items. Each batch of 5,000 is one transaction."""
        return self._run_operation(self._operations.put_items(items))

    def patch_items(self, items: Iterable[schemas.ItemEdit]) -> schemas.ItemPatchResult:
        """Update existing items, and reject the unknown ones."""
        return self._run_operation(self._operations.patch_items(items))

    def get_rules(self, placement: str) -> schemas.PlacementRules:
        return self._run_operation(self._operations.get_rules(placement))

    def put_rules(
        self, placement: str, rules: Sequence[schemas.StoredRule], reason: str | None = None
    ) -> schemas.PlacementRules:
        """Replace the placement's stored rules. Like `get_rules`, it needs the admin key."""
        return self._run_operation(self._operations.put_rules(placement, rules, reason))

    def token(self, user_id: str, seconds: int = 3600) -> str:
        """Return a token with which a web page can act for this user only."""
        return self._run_operation(self._operations.create_token(user_id, seconds))

    def merge(self, visitor_id: str, user_id: str, *, merge_accounts: bool = False) -> int:
        """Move a visitor's events to a user at login, and return how many were moved."""
        operation = self._operations.merge_users(visitor_id, user_id, merge_accounts=merge_accounts)
        return self._run_operation(operation)

    def call(self, method: str, path: str, body: object = None, **request_options: Any) -> Any:
        """Call any route and return its JSON. `request_options`, such as `params`, go to httpx."""
        return self._run_operation(
            self._operations.call_route(method, path, body, **request_options)
        )

    def _run_operation[Result](self, operation: Operation[Result]) -> Result:
        outcome = None
        try:
            while True:
                outcome = self._perform_step(operation.send(outcome))
        except StopIteration as stop:
            return cast(Result, stop.value)

    def _perform_step(self, step: Request | float) -> Outcome | None:
        if not isinstance(step, Request):
            time.sleep(step)
            return None
        try:
            return self._http.request(step.method, step.path, **step.options)
        except TRANSPORT_ERRORS as error:
            return error
