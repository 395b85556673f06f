"""The liveness and readiness probes."""

from http import HTTPStatus

from fastapi import APIRouter
from pydantic import BaseModel

from armlane.api.dependencies import ServiceDependency
from armlane.api.error_handlers import describe_error_responses

router = APIRouter()


class LivenessReply(BaseModel):
    status: str


class ReadinessReply(LivenessReply):
    epoch: int


@router.get("/healthz", operation_id="healthz")
async def check_liveness() -> LivenessReply:
    """Succeeds while the process is running."""
    return LivenessReply(status="ok")


@router.get(
    "/readyz",
    operation_id="readyz",
    responses=describe_error_responses(HTTPStatus.SERVICE_UNAVAILABLE),
)
async def check_readiness(services: ServiceDependency) -> ReadinessReply:
    """Succeeds once the process has an epoch to serve, even if SQL or Redis is unavailable."""
    return ReadinessReply(status="ok", epoch=services.synchroniser.cached_state.epoch.number)
