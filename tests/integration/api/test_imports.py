"""`/admin/imports`, in process. Only the import itself runs in a child process."""

from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI

from armlane.api.app import HANDLED_EXCEPTIONS
from armlane.api.error_handlers import handle_exception
from armlane.api.routes import imports
from armlane.settings import Settings

pytestmark = pytest.mark.anyio

EVENTS = "user,item,event\nada,lamp,zap\nbob,lamp,view\n,lamp,view\n"


@pytest.fixture
async def http(tmp_path):
    app = FastAPI(exception_handlers=dict.fromkeys(HANDLED_EXCEPTIONS, handle_exception))
    app.include_router(imports.router)
    app.state.services = SimpleNamespace(settings=Settings(data_dir=tmp_path))
    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url="http://armlane.test") as client:
        yield client


async def test_uploaded_file_is_imported_listed_and_undone(http):
    parameters = {"name": "events.csv", "event": "zap=purchase"}

    reply = (await http.post("/admin/imports", params=parameters, content=EVENTS)).json()
    await http.delete("/admin/imports", params={"import_id": reply["id"]})

    assert (reply["rows"], reply["users"], reply["rejected"]) == (2, 2, 1)
    [record] = (await http.get("/admin/imports")).json()["imports"]
    assert (record["source"], record["status"]) == ("events.csv", "undone")


@pytest.mark.parametrize("name", ["../events.csv", "/events.csv", "..", ""])
async def test_name_that_is_not_a_file_name_is_refused(http, name):
    response = await http.post("/admin/imports", params={"name": name}, content=EVENTS)

    assert response.status_code == 422


async def test_file_over_the_limit_is_refused(http, monkeypatch):
    monkeypatch.setattr(imports, "MAX_UPLOAD_BYTES", 10)

    response = await http.post("/admin/imports", params={"name": "a.csv"}, content=EVENTS)

    assert response.status_code == 413
