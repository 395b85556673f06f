"""The stored rules of all placements, as one process serves them."""

from collections.abc import Iterable
from functools import reduce
from math import inf
from typing import NamedTuple, Self

from armlane.data.merchandising import NO_RULES, ListRules, RuleChange, RuleDocument


class ScheduledRule(NamedTuple):
    rules: ListRules
    starts_at: float
    ends_at: float
    """Exclusive."""

    @classmethod
    def from_document(cls, document: RuleDocument) -> Self:
        return cls(
            rules=ListRules.from_document(document),
            starts_at=document.get("starts_at", -inf),
            ends_at=document.get("ends_at", inf),
        )


class StoredRules:
    def __init__(self) -> None:
        self._rules_by_placement: dict[str, list[ScheduledRule]] = {}

    def apply_changes(self, changes: Iterable[RuleChange]) -> None:
        for change in changes:
            self.replace_rules(change.placement, change.rules)

    def replace_rules(self, placement: str, documents: Iterable[RuleDocument]) -> None:
        self._rules_by_placement[placement] = list(map(ScheduledRule.from_document, documents))

    def get_active_rules(self, placement: str, now: float) -> ListRules:
        """Return the combination of the rules that apply at `now`, or NO_RULES."""
        active_rules = [
            scheduled.rules
            for scheduled in self._rules_by_placement.get(placement, ())
            if scheduled.starts_at <= now < scheduled.ends_at
        ]
        return reduce(ListRules.merge, active_rules) if active_rules else NO_RULES
