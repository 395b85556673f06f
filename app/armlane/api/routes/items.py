"""The catalogue's endpoints."""

from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query
from pydantic import AfterValidator, BaseModel, Field, JsonValue

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import (
    MAX_ARRAY_LENGTH,
    MAX_PAGE_SIZE,
    Categories,
    Id,
    OptionalTimestamp,
    PageSizeParameter,
    QueryId,
    RequestBody,
    Text,
)
from armlane.api.json_route import JsonRoute
from armlane.common.clock import convert_to_datetime
from armlane.data.limits import validate_properties
from armlane.schemas import ItemCounts, ItemPatchResult, Rejection
from armlane.storage.sql.item_rows import ItemEdit, StoredItem

URL_TOO_LONG_RESPONSES: dict[int | str, Any] = {
    400: {"description": "The URL is over 64 KiB", "content": {"text/plain": {}}}
}
"""Uvicorn sends this reply before the request reaches the application."""

ItemIdsParameter = Annotated[list[QueryId], Query(max_length=MAX_PAGE_SIZE)]
Properties = Annotated[dict[str, JsonValue], AfterValidator(validate_properties)]

router = APIRouter(route_class=JsonRoute)


class ItemBody(RequestBody):
    item_id: Id = Field(examples=["trail-lantern"])
    title: Text | None = Field(None, examples=["Trail lantern"])
    categories: Categories = Field([], examples=[["camping"]])
    properties: Properties = Field({}, examples=[{"price": 24.5}])
    """Any JSON values. They are merged into the stored properties, and null removes one."""
    hidden: bool = False
    """A hidden item is never served."""
    published_at: OptionalTimestamp = None
    """When the item appeared. It is not served before this time."""
    expires_at: OptionalTimestamp = None
    """The item is not served from this time on."""

    def to_edit(self) -> ItemEdit:
        """Return only the fields that the request set, so that the others keep their values."""
        return {
            name: value.timestamp() if isinstance(value, datetime) else value
            for name, value in self.model_dump(exclude_unset=True).items()
        }


ItemArray = Annotated[list[ItemBody], Field(max_length=MAX_ARRAY_LENGTH)]


class ItemView(BaseModel):
    item_id: str
    title: str | None
    categories: list[str]
    properties: dict[str, JsonValue]
    hidden: bool
    published_at: datetime | None
    expires_at: datetime | None

    @classmethod
    def from_stored_item(cls, item: StoredItem) -> Self:
        return cls(
            item_id=item.item_id,
            title=item.title,
            categories=item.categories,
            properties=item.properties,
            hidden=item.hidden,
            published_at=_convert_optional_timestamp(item.published_at),
            expires_at=_convert_optional_timestamp(item.expires_at),
        )


class ItemPage(BaseModel):
    items: list[ItemView]
    next: str | None = Field(description="The `after` of the next page.")


class DeleteItemsReply(BaseModel):
    deleted: int = Field(description="How many of the items were in the catalogue.")


@router.put("/items", operation_id="put_items")
async def put_items(body: ItemArray, services: ServiceDependency) -> ItemCounts:
    """Create or update items in one transaction. Omitted fields keep their values."""
    result = await services.items.upsert_items([item.to_edit() for item in body])
    return ItemCounts(
        created=len(result.unknown_ids), updated=result.known_count, created_ids=result.unknown_ids
    )


@router.patch("/items", operation_id="patch_items")
async def patch_items(body: ItemArray, services: ServiceDependency) -> ItemPatchResult:
    """Update items as PUT does, but reject those that are not in the catalogue."""
    result = await services.items.update_items([item.to_edit() for item in body])
    unknown_ids = set(result.unknown_ids)
    rejections = [
        Rejection(index=index, reason=f"item_id: {item.item_id!r} is not in the catalogue")
        for index, item in enumerate(body)
        if item.item_id in unknown_ids
    ]
    return ItemPatchResult(updated=result.known_count, rejected=rejections)


@router.get("/items", operation_id="get_items", responses=URL_TOO_LONG_RESPONSES)
async def get_items(
    services: ServiceDependency,
    item_id: ItemIdsParameter = [],  # noqa: B006 (FastAPI copies the default.)
    after: Annotated[QueryId | None, Query()] = None,
    limit: PageSizeParameter = 100,
) -> ItemPage:
    """Return the items named by `item_id` or, without it, one page of the catalogue."""
    if item_id:
        items = await services.items.find_items(item_id)
        next_cursor = None
    else:
        items = await services.items.list_items(after or "", limit)
        next_cursor = items[-1].item_id if len(items) == limit else None
    return ItemPage(items=[ItemView.from_stored_item(item) for item in items], next=next_cursor)


@router.delete("/items", operation_id="delete_items", responses=URL_TOO_LONG_RESPONSES)
async def delete_items(item_id: ItemIdsParameter, services: ServiceDependency) -> DeleteItemsReply:
    """Remove items from the catalogue and stop serving them. Their events still train the arms."""
    result = await services.items.delete_items(item_id)
    return DeleteItemsReply(deleted=result.known_count)


def _convert_optional_timestamp(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else convert_to_datetime(timestamp)
