"""The endpoints for browser tokens, and for merging and erasing users."""

from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, model_validator

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import Id, QueryId, RequestBody
from armlane.api.json_route import JsonRoute
from armlane.api.routes import user_records
from armlane.api.tokens import sign_token
from armlane.schemas import Token

DEFAULT_TOKEN_SECONDS = 3600
MAX_TOKEN_SECONDS = 24 * 3600

router = APIRouter(route_class=JsonRoute)
router.include_router(user_records.router)


class TokenBody(RequestBody):
    user_id: Id = Field(examples=["ada"])
    seconds: int = Field(DEFAULT_TOKEN_SECONDS, ge=1, le=MAX_TOKEN_SECONDS)
    """The token's lifetime."""


class MergeUsersBody(RequestBody):
    visitor_id: Id = Field(examples=["visitor-7f3a"])
    user_id: Id = Field(examples=["ada"])
    merge_accounts: bool = False
    """Allows a `visitor_id` that has imported history, or that other ids were merged into."""

    @model_validator(mode="after")
    def _require_distinct_ids(self) -> Self:
        if self.visitor_id == self.user_id:
            raise ValueError(f"visitor_id and user_id are both {self.user_id!r}; they must differ")
        return self


class MergeUsersReply(BaseModel):
    moved: int = Field(description="The number of events that were moved, with imported ones.")


class EraseUserReply(BaseModel):
    """The number of deleted records of each kind."""

    feedback: int
    imported: int
    recommendations: int


@router.post("/tokens", operation_id="create_token")
async def create_token(body: TokenBody, services: ServiceDependency) -> Token:
    """Create a token with which a web page can request lists and send feedback for one user."""
    token = sign_token(services.keys, "browser", body.user_id, body.seconds)
    return Token(token=token, expires_in=body.seconds)


@router.post("/users/merge", operation_id="merge_users")
async def merge_users(body: MergeUsersBody, services: ServiceDependency) -> MergeUsersReply:
    """Make an anonymous visitor and a user one person, at login."""
    result = await services.users.merge_visitor(
        body.visitor_id, body.user_id, allows_account=body.merge_accounts
    )
    return MergeUsersReply(moved=result.event_count + result.imported_count)


@router.delete("/admin/users", operation_id="erase_user")
async def erase_user(
    user_id: Annotated[QueryId, Query()], services: ServiceDependency
) -> EraseUserReply:
    """Erase a user from SQL and Redis immediately, and from the models at their next training."""
    result = await services.users.erase_user(user_id)
    return EraseUserReply(
        feedback=result.event_count,
        imported=result.imported_count,
        recommendations=result.impression_count,
    )
