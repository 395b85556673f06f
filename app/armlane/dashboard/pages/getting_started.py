"""What is loaded and what is missing, uploads, and a first call."""

import asyncio
import json
import shlex
from typing import Annotated

from fastapi import Header, Query, Request
from pydantic import Field, TypeAdapter
from starlette.responses import Response

from armlane.api.dependencies import ServiceDependency
from armlane.api.routes import imports
from armlane.api.routes.admin import TrainingDataSize
from armlane.api.routes.users import TokenBody, create_token
from armlane.dashboard.forms import parse_field
from armlane.dashboard.page import PageDependency
from armlane.dashboard.page_route import create_page_router
from armlane.dashboard.session import VerifiedForm, require_matching_token
from armlane.dashboard.urls import get_scheme, redirect_to_page
from armlane.serving.container import ServiceContainer
from armlane.settings import Settings

EXAMPLE_USER_ID = "first-visitor"

_IMPORT_ID_ADAPTER = TypeAdapter[int](Annotated[int, Field(ge=1, le=imports.MAX_IMPORT_ID)])

router = create_page_router()


@router.get("/start")
async def show_getting_started(
    request: Request, page: PageDependency, services: ServiceDependency
) -> Response:
    totals = await services.admin.get_totals()
    arm_totals = [entry for arms in totals.by_placement.values() for entry in arms.values()]
    state = services.synchroniser.cached_state
    import_list = await asyncio.to_thread(imports.list_imports, services)
    return page.render(
        "getting_started.html",
        trained_on=TrainingDataSize.from_snapshot(state.snapshot),
        described_item_count=int(state.catalogue.availability.is_described.sum()),
        impression_count=sum(entry.served for entry in arm_totals),
        hit_count=sum(entry.hits for entry in arm_totals),
        imports=import_list.imports[::-1],
        import_command=build_import_command(services.settings),
        first_call=await _build_first_call(request, services),
    )


@router.post("/start/upload")
async def upload_file(
    request: Request,
    page: PageDependency,
    services: ServiceDependency,
    parameters: Annotated[imports.UploadParameters, Query()],
    x_csrf_token: Annotated[str, Header()] = "",
) -> Response:
    """The body is the file, as for `POST /admin/imports`, so the CSRF token is in a header."""
    require_matching_token(x_csrf_token, page.csrf_token)
    reply = await imports.upload_file(parameters, request, services)
    return page.render("upload_result.html", reply=reply, is_dry_run=parameters.dry_run)


@router.post("/start/undo")
async def undo_import(services: ServiceDependency, form: VerifiedForm) -> Response:
    import_id = parse_field(form, "import_id", _IMPORT_ID_ADAPTER)
    await asyncio.to_thread(imports.undo_import, import_id, services)
    return redirect_to_page("/start")


def build_import_command(settings: Settings) -> str | None:
    """Return None if the command would need `database_url`, which is a secret."""
    if settings.database_url:
        return None
    return shlex.join(["armlane", "import", "--data-dir", str(settings.data_dir.resolve())])


async def _build_first_call(request: Request, services: ServiceContainer) -> str:
    """It has a browser token, so that the page reveals no key."""
    token = await create_token(TokenBody(user_id=EXAMPLE_USER_ID), services)
    url = f"{get_scheme(request)}://{request.url.netloc}/recommend"
    body = json.dumps({"user_id": EXAMPLE_USER_ID, "n": 5})
    return shlex.join(["curl", url, "-d", body, "-H", f"Authorization: Bearer {token['token']}"])
