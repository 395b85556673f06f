"""Estimates from the logged impressions what another routing would have earned."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from armlane.common.array_types import FloatArray
from armlane.common.clock import Clock
from armlane.data.id_index import IdIndex
from armlane.data.impressions import INTERLEAVED_ARM
from armlane.errors import InputError
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.routing_config import HOLDOUT_ARM
from armlane.reporting.builder import ReportBuilder
from armlane.reporting.routing import Routing
from armlane.settings import Settings
from armlane.stats.off_policy import Estimate, LoggedFeedback
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.impression_repository import ImpressionOutcome, ImpressionRepository


class OffPolicyResult(NamedTuple):
    """The field names are those of `armlane evaluate --json`."""

    users: int
    """In the epochs in which each of the routing's arms had traffic."""
    actual: float
    """The fraction of them who hit, as they were really routed."""
    self_normalised: Estimate
    doubly_robust: Estimate


@dataclass(slots=True)
class _LoggedAssignment:
    """One user's arm in one epoch and segment, with the context of their first impression."""

    epoch: int
    user_index: int
    context_index: int
    arm_index: int
    probability: float
    is_hit: bool = False


class OffPolicyEvaluator:
    """Holds the users of one placement, in the epochs whose attribution windows have closed."""

    def __init__(
        self, settings: Settings, database: Database, placement: str, clock: Clock = time.time
    ) -> None:
        self._get_epoch = lru_cache(EpochRepository(database).get_epoch)
        self._placement = placement
        self._confidence = 1 - settings.significance
        self._contexts = IdIndex()
        self._arms = IdIndex()

        closed_epoch = ReportBuilder(settings, database, clock).get_last_closed_epoch(placement)
        self._assignments = self._collect_assignments(
            outcome
            for outcome in ImpressionRepository(database).stream_outcomes(placement)
            if outcome.impression.epoch <= closed_epoch
            and outcome.impression.arm not in (HOLDOUT_ARM, INTERLEAVED_ARM)
        )
        if not self._assignments:
            raise InputError(
                f"Placement {placement!r} has no impressions in an epoch whose attribution "
                "windows have closed"
            )

    @property
    def arm_names(self) -> list[str]:
        """The arms that appear in the log."""
        return self._arms.ids

    def evaluate(self, routing: Routing) -> OffPolicyResult | None:
        """Return None if no logged user was assigned as `routing` could have assigned them."""
        self._validate_routing(routing)
        shares_by_context = [routing.get_shares(context) for context in self._contexts]
        target_shares: FloatArray = np.array(
            [[shares.get(arm, 0) for arm in self._arms] for shares in shares_by_context]
        )
        routed_arms = {arm for shares in shares_by_context for arm in shares}
        feedback = self._select_feedback(routed_arms)
        if not target_shares[feedback.context_indices, feedback.arm_indices].any():
            return None
        return OffPolicyResult(
            users=len(feedback.hits),
            actual=float(feedback.hits.mean()),
            self_normalised=feedback.estimate_self_normalised(target_shares, self._confidence),
            doubly_robust=feedback.estimate_doubly_robust(target_shares, self._confidence),
        )

    def _collect_assignments(
        self, outcomes: Iterable[ImpressionOutcome]
    ) -> list[_LoggedAssignment]:
        """Return one assignment for each epoch, user and segment, in that order."""
        users = IdIndex()
        assignments: dict[tuple[int, int, str], _LoggedAssignment] = {}
        for outcome in outcomes:
            impression = outcome.impression
            user_index = users[impression.user_id]
            context_index = self._contexts[impression.context]
            segment = self._get_plan(impression.epoch).allocation.get_segment(impression.context)
            key = (impression.epoch, user_index, segment)
            if key not in assignments:
                assignments[key] = _LoggedAssignment(
                    epoch=impression.epoch,
                    user_index=user_index,
                    context_index=context_index,
                    arm_index=self._arms[impression.arm],
                    probability=outcome.probability,
                )
            assignments[key].is_hit |= outcome.is_hit
        return [assignments[key] for key in sorted(assignments)]

    def _select_feedback(self, arms: Collection[str]) -> LoggedFeedback:
        """Return the assignments of the epochs in which all of `arms` had traffic."""
        logged_epochs = {assignment.epoch for assignment in self._assignments}
        epochs = {epoch for epoch in logged_epochs if _has_support(self._get_plan(epoch), arms)}
        rows = [assignment for assignment in self._assignments if assignment.epoch in epochs]
        return LoggedFeedback(
            epochs=np.array([row.epoch for row in rows], int),
            user_indices=np.array([row.user_index for row in rows], int),
            context_indices=np.array([row.context_index for row in rows], int),
            arm_indices=np.array([row.arm_index for row in rows], int),
            probabilities=np.array([row.probability for row in rows], float),
            hits=np.array([row.is_hit for row in rows], float),
        )

    def _validate_routing(self, routing: Routing) -> None:
        for rule in routing.rules:
            if unknown_arms := [arm for arm in rule.shares if arm not in self._arms]:
                raise InputError(
                    f"--routing: the log has no impression of arm {unknown_arms[0]!r}; "
                    f"expected one of {', '.join(sorted(self._arms))}"
                )
            if not any(rule.matches_context(context) for context in self._contexts):
                raise InputError(f"--routing: no logged request had the context {rule.conditions}")

    def _get_plan(self, epoch: int) -> Plan:
        return self._get_epoch(epoch).plans[self._placement]


def _has_support(plan: Plan, arms: Collection[str]) -> bool:
    """Return whether each of `arms` had a positive share in every segment."""
    all_shares = [plan.allocation.shares, *plan.allocation.segment_shares.values()]
    return all(shares.get(arm) for arm in arms for shares in all_shares)
