"""Renders the console's templates under its content security policy."""

import json
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from starlette.responses import HTMLResponse

from armlane.charts import create_template_environment
from armlane.common.clock import convert_to_datetime
from armlane.dashboard.urls import build_url
from armlane.data.context import format_context

BASE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def format_time(timestamp: float | None) -> str:
    """An event from a file without times has the timestamp 0."""
    return f"{convert_to_datetime(timestamp):%Y-%m-%d %H:%M} UTC" if timestamp else "-"


def format_json(value: object, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


_environment = create_template_environment("armlane.dashboard")
_environment.globals |= {"build_url": build_url}
_environment.filters |= {
    "format_context": format_context,
    "format_count": "{:,.0f}".format,
    "format_json": format_json,
    "format_percentage": "{:.0%}".format,
    "format_rate": "{:.2%}".format,
    "format_time": format_time,
}


def render_template(
    template_name: str,
    status: int = HTTPStatus.OK,
    picture_origins: Sequence[str] = (),
    **variables: Any,
) -> HTMLResponse:
    """The policy depends only on the settings: no stored value can extend it."""
    html = _environment.get_template(template_name).render(variables)
    policy = f"{BASE_POLICY}; {' '.join(['img-src data:', *picture_origins])}"
    return HTMLResponse(html, status, SECURITY_HEADERS | {"Content-Security-Policy": policy})
