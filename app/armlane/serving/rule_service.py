"""Reads and replaces stored rules. A change is served by every process once its method returns."""

import asyncio
from collections.abc import Sequence

from armlane.common.clock import Clock
from armlane.data.events import ChangeBatch
from armlane.data.merchandising import ListRules, RuleChange, RuleDocument
from armlane.serving.rule_validation import prefix_error_field, validate_rules
from armlane.serving.state_sync import StateSynchroniser
from armlane.serving.stored_rules import StoredRules
from armlane.storage.sql.rule_repository import RuleRepository


class RuleService:
    def __init__(
        self, synchroniser: StateSynchroniser, repository: RuleRepository, clock: Clock
    ) -> None:
        self._synchroniser = synchroniser
        self._repository = repository
        self._clock = clock

    async def list_changes(
        self, placement: str, limit: int, before: int | None = None
    ) -> list[RuleChange]:
        """Return the placement's changes, newest first."""
        state = await self._synchroniser.get_current_state()
        state.epoch.get_plan(placement)
        return await asyncio.to_thread(self._repository.list_changes, placement, limit, before)

    async def replace_rules(
        self, placement: str, documents: Sequence[RuleDocument], reason: str | None
    ) -> RuleChange:
        await self._validate_documents(placement, documents)
        change = await asyncio.to_thread(
            self._repository.replace_rules, placement, documents, reason, self._clock()
        )
        changes = ChangeBatch(
            after_sequence=change.log_sequence - 1,
            through_sequence=change.log_sequence,
            rule_changes=[change],
        )
        await self._synchroniser.publish_changes(changes)
        return change

    async def create_draft(self, placement: str, documents: Sequence[RuleDocument]) -> StoredRules:
        """Return the rules that `replace_rules` would store, for a preview."""
        await self._validate_documents(placement, documents)
        draft = StoredRules()
        draft.replace_rules(placement, documents)
        return draft

    async def _validate_documents(self, placement: str, documents: Sequence[RuleDocument]) -> None:
        state = await self._synchroniser.get_current_state()
        has_anchor = state.epoch.get_plan(placement).config.is_similar
        for index, document in enumerate(documents):
            with prefix_error_field(f"rules.{index}"):
                rules = ListRules.from_document(document)
                validate_rules(rules, state.catalogue, has_anchor=has_anchor)
