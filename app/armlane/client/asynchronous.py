"""The asyncio client."""

import asyncio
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


class AsyncClient:
    """`Client` with coroutines for methods."""

    def __init__(self, url: str, key: str, timeout: float = 60, retries: int = 2) -> None:
        self._http = httpx.AsyncClient(**build_http_options(url, key, timeout))
        self._operations = Operations(url, retries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def recommend(
        self, user_id: str, n: int = 10, **options: Unpack[schemas.RequestOptions]
    ) -> schemas.Recommendation:
        return await self._run_operation(self._operations.get_recommendation(user_id, n, options))

    async def similar(
        self,
        item_id: str | list[str] | tuple[str, ...],
        user_id: str | None = None,
        n: int = 10,
        **options: Unpack[schemas.RequestOptions],
    ) -> schemas.Recommendation:
        return await self._run_operation(
            self._operations.get_similar_items(item_id, user_id, n, options)
        )

    async def get_page(
        self,
        user_id: str,
        lists: Sequence[schemas.PageList],
        **options: Unpack[schemas.CallOptions],
    ) -> schemas.Page:
        return await self._run_operation(self._operations.get_page(user_id, lists, options))

    async def feedback(self, events: Iterable[schemas.FeedbackEvent]) -> schemas.Acknowledgement:
        return await self._run_operation(self._operations.send_feedback(events))

    async def put_items(self, items: Iterable[schemas.ItemEdit]) -> schemas.ItemCounts:
        return await self._run_operation(self._operations.put_items(items))

    async def patch_items(self, items: Iterable[schemas.ItemEdit]) -> schemas.ItemPatchResult:
        return await self._run_operation(self._operations.patch_items(items))

    async def get_rules(self, placement: str) -> schemas.PlacementRules:
        return await self._run_operation(self._operations.get_rules(placement))

    async def put_rules(
        self, placement: str, rules: Sequence[schemas.StoredRule], reason: str | None = None
    ) -> schemas.PlacementRules:
        return await self._run_operation(self._operations.put_rules(placement, rules, reason))

    async def token(self, user_id: str, seconds: int = 3600) -> str:
        return await self._run_operation(self._operations.create_token(user_id, seconds))

    async def merge(self, visitor_id: str, user_id: str, *, merge_accounts: bool = False) -> int:
        operation = self._operations.merge_users(visitor_id, user_id, merge_accounts=merge_accounts)
        return await self._run_operation(operation)

    async def call(
        self, method: str, path: str, body: object = None, **request_options: Any
    ) -> Any:
        return await self._run_operation(
            self._operations.call_route(method, path, body, **request_options)
        )

    async def _run_operation[Result](self, operation: Operation[Result]) -> Result:
        outcome = None
        try:
            while True:
                outcome = await self._perform_step(operation.send(outcome))
        except StopIteration as stop:
            return cast(Result, stop.value)

    async def _perform_step(self, step: Request | float) -> Outcome | None:
        if not isinstance(step, Request):
            await asyncio.sleep(step)
            return None
        try:
            return await self._http.request(step.method, step.path, **step.options)
        except TRANSPORT_ERRORS as error:
            return error
