"""The endpoints that upload files, and list and undo imports."""

import asyncio
from contextlib import closing
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import Text
from armlane.api.json_route import JsonRoute
from armlane.importing.options import (
    ImportOptions,
    ImportRequest,
    collect_columns,
    parse_event_meanings,
)
from armlane.importing.report import ImportView
from armlane.importing.subprocess_import import import_in_subprocess
from armlane.storage.sql.database import Database
from armlane.storage.sql.import_repository import ImportRepository
from armlane.storage.sql.import_writer import ImportWriter

MAX_UPLOAD_BYTES = 1 << 30
MAX_IMPORT_ID = 2**31 - 1

UPLOAD_BODY_SCHEMA: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}

router = APIRouter(route_class=JsonRoute)


class UploadParameters(BaseModel):
    """The options of `armlane import`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: str = Field(
        pattern=r"^[\w][\w .()+-]*$",
        max_length=60,
        description="The file's name. Its extension selects the format.",
        examples=["orders.csv"],
    )
    catalogue: bool | None = None
    replace: bool = False
    force: bool = False
    dry_run: bool = False
    hit_threshold: float | None = None
    encoding: Text | None = None
    sheet: Text | None = None
    date_order: Literal["day", "month"] | None = None
    event: list[Text] = Field([], description="NAME=TYPE, for each of the file's own event names.")
    properties: list[Text] = []
    user_column: Text | None = None
    item_column: Text | None = None
    value_column: Text | None = None
    time_column: Text | None = None
    session_column: Text | None = None
    event_column: Text | None = None
    quantity_column: Text | None = None
    price_column: Text | None = None
    order_column: Text | None = None
    title_column: Text | None = None
    categories_column: Text | None = None

    def to_request(self, path: Path) -> ImportRequest:
        options = ImportOptions(
            hit_threshold=self.hit_threshold,
            encoding=self.encoding,
            columns=collect_columns(self.model_dump()),
            date_order=self.date_order,
            event_meanings=parse_event_meanings(self.event),
            sheet=self.sheet,
        )
        return ImportRequest(
            path=path,
            options=options,
            is_catalogue=self.catalogue,
            property_headings=self.properties or None,
            is_replacement=self.replace,
            is_forced=self.force,
            is_dry_run=self.dry_run,
        )


class UploadReply(BaseModel):
    id: int | None = Field(description="Null for a catalogue or a dry run.")
    rows: int
    users: int
    items: int
    rejected: int
    notes: list[str] = Field(description="How the file was read, and why rows were rejected.")


class ImportList(BaseModel):
    imports: list[ImportView]


@router.post("/admin/imports", operation_id="upload_file", openapi_extra=UPLOAD_BODY_SCHEMA)
async def upload_file(
    parameters: Annotated[UploadParameters, Query()], request: Request, services: ServiceDependency
) -> UploadReply:
    """Import the file in the body, as `armlane import` does. The reply follows the import."""
    with TemporaryDirectory(prefix="armlane-upload-") as directory:
        import_request = parameters.to_request(Path(directory, parameters.name))
        await _save_body(request, import_request.path)
        outcome = await asyncio.to_thread(import_in_subprocess, services.settings, import_request)
    return UploadReply(
        id=outcome.summary.import_id,
        rows=outcome.summary.row_count,
        users=outcome.summary.user_count,
        items=outcome.summary.item_count,
        rejected=outcome.summary.rejected_count,
        notes=outcome.notes,
    )


@router.get("/admin/imports", operation_id="list_imports")
def list_imports(services: ServiceDependency) -> ImportList:
    """Return the imports of interactions, oldest first."""
    with closing(Database.open_existing(services.settings)) as database:
        records = ImportRepository(database).list_imports()
    return ImportList(imports=[ImportView.from_record(record) for record in records])


@router.delete("/admin/imports", operation_id="undo_import")
def undo_import(
    import_id: Annotated[int, Query(ge=1, le=MAX_IMPORT_ID)], services: ServiceDependency
) -> ImportView:
    """Remove the events of one import. The arms are then retrained."""
    # It has its own connection, because the service's statements have a short timeout.
    with closing(Database.open_existing(services.settings)) as database:
        return ImportView.from_record(ImportWriter(database).undo_import(import_id))


async def _save_body(request: Request, path: Path) -> None:
    _require_allowed_size(int(request.headers.get("content-length", 0)))
    with await asyncio.to_thread(path.open, "wb") as file:
        async for chunk in request.stream():
            _require_allowed_size(file.tell() + len(chunk))
            await asyncio.to_thread(file.write, chunk)


def _require_allowed_size(byte_count: int) -> None:
    if byte_count > MAX_UPLOAD_BYTES:
        raise HTTPException(
            HTTPStatus.CONTENT_TOO_LARGE,
            f"The file is over {MAX_UPLOAD_BYTES:,} bytes. Compress it or split it",
        )
