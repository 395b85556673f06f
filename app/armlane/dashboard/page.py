"""What every page of a signed-in operator shows: the navigation, the pins and failed checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.responses import HTMLResponse

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import PlacementParameter
from armlane.dashboard.rendering import render_template
from armlane.dashboard.session import CsrfToken
from armlane.dashboard.urls import build_url
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.lifecycle.epoch import Epoch
from armlane.lifecycle.plan import Plan
from armlane.serving.health_service import ServiceHealth


@dataclass(frozen=True, kw_only=True)
class Page:
    csrf_token: str
    placement: str
    epoch: Epoch
    health: ServiceHealth
    picture_origins: Sequence[str]

    @property
    def plan(self) -> Plan:
        """Raise InputError if the placement is not being served."""
        return self.epoch.get_plan(self.placement)

    def build_url(self, path: str = "", **parameters: object) -> str:
        """Return a URL that keeps the selected placement."""
        return build_url(path, self.placement, **parameters)

    def render(
        self, template_name: str, status: int = HTTPStatus.OK, **variables: Any
    ) -> HTMLResponse:
        return render_template(template_name, status, self.picture_origins, page=self, **variables)


async def _load_page(
    request: Request,
    services: ServiceDependency,
    csrf_token: CsrfToken,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
) -> Page:
    state = await services.synchroniser.get_current_state()
    page = Page(
        csrf_token=csrf_token,
        placement=placement,
        epoch=state.epoch,
        health=await services.health.check_service_by_lease(),
        picture_origins=services.settings.picture_origins,
    )
    request.state.page = page  # for the error page
    return page


type PageDependency = Annotated[Page, Depends(_load_page)]
