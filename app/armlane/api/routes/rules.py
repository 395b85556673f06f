"""The admin endpoints for the stored rules of placements."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, model_validator

from armlane.api.dependencies import ServiceDependency
from armlane.api.field_types import (
    OptionalTimestamp,
    PageSizeParameter,
    PlacementParameter,
    RequestBody,
    Text,
)
from armlane.api.json_route import JsonRoute
from armlane.api.rule_bodies import RuleOptions
from armlane.common.clock import convert_to_datetime
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.data.merchandising import RuleChange, RuleDocument

MAX_RULE_COUNT = 20
VERSION_LIMIT = 2**63
TIME_FIELDS = ("starts_at", "ends_at")

router = APIRouter(prefix="/admin/rules", route_class=JsonRoute)


class StoredRule(RuleOptions):
    name: Text | None = None
    starts_at: OptionalTimestamp = None
    ends_at: OptionalTimestamp = None
    repeats: bool | None = None

    @classmethod
    def from_document(cls, document: RuleDocument) -> Self:
        times = {key: convert_to_datetime(document[key]) for key in TIME_FIELDS if key in document}
        return cls.model_validate({**document, **times})

    def to_document(self) -> RuleDocument:
        document = self.model_dump(exclude_none=True)
        return document | {key: document[key].timestamp() for key in TIME_FIELDS if key in document}

    @model_validator(mode="after")
    def _validate_times(self) -> Self:
        if self.starts_at and self.ends_at and self.ends_at <= self.starts_at:
            raise ValueError(f"ends_at is {self.ends_at}; expected a time after {self.starts_at}")
        return self


class RulesBody(RequestBody):
    rules: list[StoredRule] = Field(max_length=MAX_RULE_COUNT)
    reason: Text | None = Field(None, examples=["Spring campaign"])


class RulesView(BaseModel):
    version: int = Field(0, description="It rises with each change, and is 0 before the first.")
    rules: list[StoredRule]
    reason: str | None = None
    changed_at: datetime | None = None

    @classmethod
    def from_change(cls, change: RuleChange) -> Self:
        return cls(
            version=change.log_sequence,
            rules=[StoredRule.from_document(document) for document in change.rules],
            reason=change.reason,
            changed_at=convert_to_datetime(change.changed_at),
        )


@router.get("", operation_id="get_rules", response_model_exclude_none=True)
async def get_rules(
    services: ServiceDependency, placement: PlacementParameter = DEFAULT_PLACEMENT
) -> RulesView:
    """Return the placement's rules, including those that have not started or have ended."""
    changes = await services.rules.list_changes(placement, limit=1)
    return RulesView.from_change(changes[0]) if changes else RulesView(rules=[])


@router.put("", operation_id="put_rules", response_model_exclude_none=True)
async def replace_rules(
    body: RulesBody, services: ServiceDependency, placement: PlacementParameter = DEFAULT_PLACEMENT
) -> RulesView:
    """Replace all rules of the placement. They hold on every replica from the reply on."""
    documents = [rule.to_document() for rule in body.rules]
    change = await services.rules.replace_rules(placement, documents, body.reason)
    return RulesView.from_change(change)


@router.get("/changes", operation_id="list_rule_changes", response_model_exclude_none=True)
async def list_rule_changes(
    services: ServiceDependency,
    placement: PlacementParameter = DEFAULT_PLACEMENT,
    limit: PageSizeParameter = 100,
    before: Annotated[int | None, Query(ge=1, lt=VERSION_LIMIT)] = None,
) -> list[RulesView]:
    """Return each version of the placement's rules with its reason, newest first."""
    changes = await services.rules.list_changes(placement, limit, before)
    return [RulesView.from_change(change) for change in changes]
