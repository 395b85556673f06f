"""Reads and edits the catalogue. An edit is served by every process once its method returns."""

import asyncio
from collections.abc import Callable, Sequence

from armlane.serving.state_sync import StateSynchroniser
from armlane.storage.sql.item_repository import ItemEditResult, ItemRepository
from armlane.storage.sql.item_rows import ItemEdit, StoredItem


class ItemService:
    def __init__(self, synchroniser: StateSynchroniser, repository: ItemRepository) -> None:
        self._synchroniser = synchroniser
        self._repository = repository

    async def find_items(self, item_ids: Sequence[str]) -> list[StoredItem]:
        return await asyncio.to_thread(self._repository.find_items, item_ids)

    async def list_items(self, after: str, limit: int, search: str = "") -> list[StoredItem]:
        return await asyncio.to_thread(self._repository.list_items, after, limit, search)

    async def upsert_items(self, edits: Sequence[ItemEdit]) -> ItemEditResult:
        return await self._commit(self._repository.upsert_items, edits)

    async def update_items(self, edits: Sequence[ItemEdit]) -> ItemEditResult:
        return await self._commit(self._repository.update_items, edits)

    async def delete_items(self, item_ids: Sequence[str]) -> ItemEditResult:
        return await self._commit(self._repository.delete_items, item_ids)

    async def _commit[T](self, write: Callable[[T], ItemEditResult], values: T) -> ItemEditResult:
        result = await asyncio.to_thread(write, values)
        await self._synchroniser.publish_changes(result.changes)
        return result
