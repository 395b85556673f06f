"""The console's URLs."""

from http import HTTPStatus
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from armlane.data.impressions import DEFAULT_PLACEMENT

DASHBOARD_PATH = "/dashboard"


def build_url(path: str = "", placement: str = DEFAULT_PLACEMENT, **parameters: object) -> str:
    """Return the URL of `path` within the console, without parameters that have their default."""
    parameters = {"placement": None if placement == DEFAULT_PLACEMENT else placement} | parameters
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    url = DASHBOARD_PATH + path
    return f"{url}?{query}" if query else url


def redirect_to_page(
    path: str = "", placement: str = DEFAULT_PLACEMENT, **parameters: object
) -> Response:
    return RedirectResponse(build_url(path, placement, **parameters), HTTPStatus.SEE_OTHER)


def restrict_to_console(url: str) -> str:
    """Return `url` if it is a path of the console, so that a link cannot redirect elsewhere."""
    is_internal = url.startswith((f"{DASHBOARD_PATH}/", f"{DASHBOARD_PATH}?"))
    return url if is_internal else DASHBOARD_PATH


def get_scheme(request: Request) -> str:
    """Return the scheme that the browser used, which a TLS proxy reports in a header."""
    return "https" if request.headers.get("X-Forwarded-Proto") == "https" else request.url.scheme
