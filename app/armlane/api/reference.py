"""The interactive API reference. Its files come from a package, so it needs no other host."""

from importlib.resources import files

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

REFERENCE_PATH = "/docs"


def add_reference(app: FastAPI) -> None:
    """`FastAPIOffline` cannot do this, because it does not take a subclass of `FastAPI`."""
    app.add_api_route(REFERENCE_PATH, _show_reference, include_in_schema=False)
    app.mount(REFERENCE_PATH, StaticFiles(directory=str(files("fastapi_offline") / "static")))


async def _show_reference() -> HTMLResponse:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="API reference · Armlane",
        swagger_js_url=f"{REFERENCE_PATH}/swagger-ui-bundle.js",
        swagger_css_url=f"{REFERENCE_PATH}/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"validatorUrl": None},
    )
