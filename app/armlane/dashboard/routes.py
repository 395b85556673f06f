"""Assembles the console's routes, and serves its static files."""

from http import HTTPStatus
from importlib.resources import files

from fastapi import APIRouter, HTTPException
from fastapi.routing import APIRoute
from starlette.responses import Response

from armlane.charts import STYLE_SHEET
from armlane.dashboard.page import PageDependency
from armlane.dashboard.page_route import create_page_router
from armlane.dashboard.pages import (
    arms,
    catalogue,
    experiments,
    getting_started,
    overview,
    rules,
    sign_in,
    traffic,
    users,
)
from armlane.dashboard.urls import redirect_to_page

PAGES = (overview, experiments, arms, traffic, catalogue, rules, users, getting_started, sign_in)

_shared_router = create_page_router()


async def show_header(page: PageDependency) -> Response:
    """Render the part that console.js polls on a page whose own content is not live."""
    return page.render("header.html")


_shared_router.add_api_route("/live", show_header, route_class_override=APIRoute)


@_shared_router.get("/style.css")
async def get_style_sheet() -> Response:
    return Response(STYLE_SHEET + _read_static_file("console.css"), media_type="text/css")


@_shared_router.get("/console.js")
async def get_script() -> Response:
    script = ";\n".join(map(_read_static_file, ["idiomorph.js", "console.js"]))
    return Response(script, media_type="text/javascript")


@_shared_router.get("/")
async def redirect_to_overview() -> Response:
    return redirect_to_page()


@_shared_router.get("/{path:path}")
async def refuse_unknown_page(path: str, _page: PageDependency) -> Response:
    raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no page {path!r:.80}")


def _read_static_file(filename: str) -> str:
    return (files("armlane.dashboard") / "static" / filename).read_text("utf-8")


router = APIRouter()
for page_module in PAGES:
    router.include_router(page_module.router)
router.include_router(_shared_router)  # last, because it matches every path
