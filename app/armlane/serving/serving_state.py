"""One epoch as a process serves it: its artifacts, and the changes since they were built.

It does no I/O and reads no clock, so the API and the simulator both serve through it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from numpy.random import Generator

from armlane.arms.base import Model, as_candidate_source
from armlane.arms.remote import Remote
from armlane.data.assignment_ids import LiveAssignmentIds
from armlane.data.events import ChangeBatch
from armlane.data.impressions import DEFAULT_PLACEMENT, INTERLEAVED_ARM
from armlane.data.merchandising import NO_RULES, ListRules
from armlane.data.snapshot import Snapshot
from armlane.errors import InputError
from armlane.lifecycle.epoch import Epoch
from armlane.lifecycle.plan import Plan
from armlane.ranking.fallback import create_fallback_source
from armlane.ranking.item_bandit import ItemBandit
from armlane.ranking.pipeline import RankingPipeline
from armlane.ranking.rules import NewItemRule
from armlane.retrieval.list_builder import NamedSource
from armlane.serving.catalogue_view import CatalogueView
from armlane.serving.impression_builder import build_results
from armlane.serving.isolated_source import IsolatedSource
from armlane.serving.list_ranker import ListRanker, RequestsByArm, find_remote_arms
from armlane.serving.online_features import OnlineFeatures
from armlane.serving.requests import (
    RecommendationRequest,
    RecommendationResult,
    RemoteCallRequired,
    RemoteReply,
    ResolvedRequest,
)
from armlane.serving.rule_validation import validate_rules
from armlane.serving.stored_rules import StoredRules

type RequestOutcome = RecommendationResult | RemoteCallRequired | InputError


class ArmPreview(NamedTuple):
    result: RecommendationResult
    is_assigned: bool
    """Whether the router gives the user this arm."""


class ServingState:
    def __init__(
        self,
        epoch: Epoch,
        snapshot: Snapshot,
        item_bandit: ItemBandit,
        models: dict[str, Model],
        rng: Generator,
    ) -> None:
        """`models` is keyed by artifact version. An arm whose model is absent uses the fallback."""
        self.snapshot = snapshot
        self.log_sequence = epoch.checkpoint.log_sequence
        self.catalogue = CatalogueView(snapshot.item_ids, snapshot.catalogue)
        self.rules = StoredRules()
        self._assignment_ids = LiveAssignmentIds(snapshot.assignment_ids)
        self._features = OnlineFeatures(snapshot, self.catalogue)
        self._item_bandit = item_bandit
        self._rng = rng
        self._pipeline: RankingPipeline
        self.switch_epoch(epoch, models)

    def switch_epoch(self, epoch: Epoch, models: dict[str, Model]) -> None:
        """Serve `epoch`, which must have the same checkpoint. The applied changes are kept."""
        self.epoch = epoch
        self.models = models
        self._remote_arms = {name: find_remote_arms(plan) for name, plan in epoch.plans.items()}
        self._rankers: dict[tuple[str, int], ListRanker] = {}
        self._pipeline_expires_at = -inf

    def get_remote_arms(self, placement: str) -> Mapping[str, Remote]:
        return self._remote_arms[self.epoch.get_plan(placement).placement]

    def apply_changes(self, changes: ChangeBatch) -> None:
        """Apply `changes` if they start at `log_sequence`. A gap or an overlap is ignored."""
        if changes.after_sequence != self.log_sequence:
            return
        item_count = len(self.catalogue.items)
        self._assignment_ids.apply_changes(changes)
        self._features.erase_users(changes.erased_user_hashes)
        self.rules.apply_changes(changes.rule_changes)
        if changes.interactions:
            self._features.add_interactions(changes.interactions)
        if changes.items:
            self.catalogue.apply_edits(changes.items)
        if changes.items or len(self.catalogue.items) > item_count:
            self._pipeline_expires_at = -inf
        self.log_sequence = changes.through_sequence

    def validate_request(self, request: RecommendationRequest) -> None:
        """Raise the InputError that `recommend` would return for `request`, if any."""
        is_similar = request.anchor_item_id is not None
        self._get_plan(request.placement, is_similar=is_similar)
        validate_rules(request.rules, self.catalogue, has_anchor=is_similar)

    def recommend(
        self, requests: Sequence[RecommendationRequest], now: float
    ) -> list[RequestOutcome]:
        """Assign each user an arm and rank their list. The outcomes are in the same order."""
        groups: dict[tuple[str, bool, bool], list[ResolvedRequest]] = defaultdict(list)
        for resolved in self._features.resolve_requests(requests):
            request = resolved.request
            is_similar = request.anchor_item_id is not None
            groups[request.placement, is_similar, bool(request.basket_item_ids)].append(resolved)

        outcomes: dict[int, RequestOutcome] = {}
        for (placement, is_similar, _), group in groups.items():
            try:
                plan = self._get_plan(placement, is_similar=is_similar)
            except InputError as error:
                outcomes |= {resolved.batch_index: error for resolved in group}
            else:
                outcomes |= self._assign_and_rank(plan, group, now)
        return [outcomes[batch_index] for batch_index in range(len(requests))]

    def preview(
        self,
        request: RecommendationRequest,
        now: float,
        remote_replies: Mapping[str, Sequence[str]],
        draft_rules: StoredRules | None = None,
    ) -> list[ArmPreview]:
        """Return the list that each arm would serve, with `draft_rules` instead of the stored ones.

        `remote_replies` is keyed by arm name.
        """
        plan = self.epoch.get_plan(request.placement)
        rules = draft_rules or self.rules
        request = self._resolve_rules(request, rules.get_active_rules(plan.placement, now))
        arms = list(plan.config.arm_specs)
        requests = [
            request._replace(remote_reply=RemoteReply(arm, remote_replies[arm]))
            if arm in remote_replies
            else request
            for arm in arms
        ]
        resolved_requests = self._features.resolve_requests(requests)
        [assigned_arm] = self._assign_arms(plan, resolved_requests[:1])
        by_arm = {arm: [resolved] for arm, resolved in zip(arms, resolved_requests, strict=True)}
        results = self._rank(plan, by_arm, now).values()
        assigned_arms = _expand_arm(plan, assigned_arm)
        return [ArmPreview(result, result.impression.arm in assigned_arms) for result in results]

    def _get_plan(self, placement: str, *, is_similar: bool) -> Plan:
        plan = self.epoch.get_plan(placement)
        if plan.config.is_similar != is_similar:
            path = "/similar" if plan.config.is_similar else "/recommend"
            raise InputError(f"Placement {placement!r} takes only calls to {path}", "placement")
        return plan

    def _assign_arms(self, plan: Plan, resolved_requests: Sequence[ResolvedRequest]) -> list[str]:
        user_ids = [resolved.request.user_id for resolved in resolved_requests]
        contexts = [resolved.context for resolved in resolved_requests]
        return plan.assign_arms(self._assignment_ids.resolve(user_ids), contexts)

    def _assign_and_rank(
        self, plan: Plan, resolved_requests: Sequence[ResolvedRequest], now: float
    ) -> dict[int, RequestOutcome]:
        arms = self._assign_arms(plan, resolved_requests)
        stored_rules = self.rules.get_active_rules(plan.placement, now)
        has_remote_arms = bool(self._remote_arms[plan.placement])
        outcomes: dict[int, RequestOutcome] = {}
        requests_by_arm = defaultdict(list)
        for resolved, arm in zip(resolved_requests, arms, strict=True):
            try:
                request = self._resolve_rules(resolved.request, stored_rules)
            except InputError as error:
                outcomes[resolved.batch_index] = error
                continue
            if has_remote_arms and (call := self._find_required_call(plan, arm, request)):
                outcomes[resolved.batch_index] = call
            elif request is resolved.request:
                requests_by_arm[arm].append(resolved)
            else:
                requests_by_arm[arm].append(resolved._replace(request=request))
        if requests_by_arm:
            outcomes |= self._rank(plan, requests_by_arm, now)
        return outcomes

    def _resolve_rules(
        self, request: RecommendationRequest, stored_rules: ListRules
    ) -> RecommendationRequest:
        """Return the request with all rules that apply to it, bound to its anchor item."""
        if request.rules is NO_RULES and stored_rules is NO_RULES:
            return request
        rules = stored_rules
        if request.rules is not NO_RULES:
            self.validate_request(request)
            rules = stored_rules.merge(request.rules)
        if request.anchor_item_id is not None:
            rules = rules.bind_anchor(self.catalogue.get_properties(request.anchor_item_id))
        return request._replace(rules=rules)

    def _find_required_call(
        self, plan: Plan, assigned_arm: str, request: RecommendationRequest
    ) -> RemoteCallRequired | None:
        remote_arms = self._remote_arms[plan.placement]
        for arm in _expand_arm(plan, assigned_arm):
            if arm in remote_arms and not _has_reply_from(request, arm):
                return RemoteCallRequired(arm, remote_arms[arm])
        return None

    def _rank(
        self, plan: Plan, requests_by_arm: RequestsByArm, now: float
    ) -> dict[int, RecommendationResult]:
        if now >= self._pipeline_expires_at:
            self._features.refresh_item_features(now)
            self._pipeline = self._build_pipeline()
            self._pipeline_expires_at = self.catalogue.availability.get_next_change_time(now)
        lists = self._get_ranker(plan).rank_lists(self._pipeline, requests_by_arm)
        return build_results(plan, requests_by_arm, lists, self.catalogue.items, now)

    def _get_ranker(self, plan: Plan) -> ListRanker:
        # `models` grows when a model that failed to load has been repaired.
        key = (plan.placement, len(self.models))
        if key not in self._rankers:
            sources = {
                arm: NamedSource(arm, IsolatedSource(arm, as_candidate_source(model)))
                for arm, version in plan.models.items()
                if (model := self.models.get(version)) is not None
            }
            self._rankers[key] = ListRanker(
                plan, sources, self._features, self.catalogue, self._item_bandit
            )
        return self._rankers[key]

    def _build_pipeline(self) -> RankingPipeline:
        config = self.epoch.plans[DEFAULT_PLACEMENT].config
        cohort_masks = self.snapshot.exploration.get_cohort_masks(
            self.catalogue.get_new_item_mask()
        )
        return RankingPipeline(
            fallback=create_fallback_source(config.fallback_kind, len(self.catalogue.items)),
            rng=self._rng,
            rules=[NewItemRule.from_masks(cohort_masks, config.new_item_share)],
        )


def _expand_arm(plan: Plan, assigned_arm: str) -> Sequence[str]:
    """Return the arms that rank the list of a user who is assigned to `assigned_arm`."""
    return plan.interleaved_arms if assigned_arm == INTERLEAVED_ARM else [assigned_arm]


def _has_reply_from(request: RecommendationRequest, arm: str) -> bool:
    """A new epoch can reassign the user while the previous arm is being called."""
    return request.remote_reply is not None and request.remote_reply.arm_name == arm
