"""Ranks the lists of one placement, for users whose arms are already assigned."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armlane.arms.remote import Remote
from armlane.data.impressions import INTERLEAVED_ARM
from armlane.data.query import QueryBatch, QueryFilter
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.routing_config import HOLDOUT_ARM
from armlane.ranking.arranged_ranking import rank_and_arrange
from armlane.ranking.arrangement import Arrangement
from armlane.ranking.interleaving import interleave_lists
from armlane.ranking.pipeline import QueryGroup, RankingPipeline, Reranker
from armlane.retrieval.list_builder import NamedSource
from armlane.retrieval.ranked_batch import RankedList
from armlane.serving.catalogue_view import CatalogueView
from armlane.serving.constraints import build_arrangement, build_query_filter
from armlane.serving.online_features import OnlineFeatures
from armlane.serving.reasons import ListExplainer
from armlane.serving.requests import ResolvedRequest

type RequestsByArm = Mapping[str, Sequence[ResolvedRequest]]


class _Constraints(NamedTuple):
    """Both are by query index, and omit the queries that need none."""

    filters: dict[int, QueryFilter]
    arrangements: dict[int, Arrangement]


class ListRanker:
    def __init__(
        self,
        plan: Plan,
        sources: Mapping[str, NamedSource],
        features: OnlineFeatures,
        catalogue: CatalogueView,
        reranker: Reranker,
    ) -> None:
        """`sources` is keyed by arm name, and lacks the arms without a model."""
        self._plan = plan
        self._sources = sources
        self._features = features
        self._catalogue = catalogue
        self._reranker = reranker
        specs = plan.config.arm_specs
        remote_arms = find_remote_arms(plan)
        self._pass_through_arms = {name for name, arm in remote_arms.items() if arm.pass_through}
        self._repeating_arms = self._pass_through_arms | {
            name for name, spec in specs.items() if spec.arm_type.recommends_repeats
        }
        algorithms = {name: spec.algorithm for name, spec in specs.items()}
        self._explainer = ListExplainer(catalogue.items.ids, algorithms, sources)

    def rank_lists(
        self, pipeline: RankingPipeline, requests_by_arm: RequestsByArm
    ) -> list[RankedList]:
        """Return the lists in the order of `requests_by_arm`. All or none are for baskets."""
        if INTERLEAVED_ARM not in requests_by_arm and not self._pass_through_arms:
            return self._rank_together(pipeline, requests_by_arm)
        lists = []
        for arm, group in requests_by_arm.items():
            if arm == INTERLEAVED_ARM:
                lists += self._interleave_arms(pipeline, group)
            else:
                lists += self._rank_together(pipeline, {arm: group})
        return lists

    def _interleave_arms(
        self, pipeline: RankingPipeline, group: Sequence[ResolvedRequest]
    ) -> list[RankedList]:
        arms = self._plan.interleaved_arms
        # Without the new item, which the draft would credit to an arm.
        pipeline = replace(pipeline, rules=())
        lists_of_arms = [self._rank_together(pipeline, {arm: group}) for arm in arms]
        return [
            interleave_lists(
                lists_by_arm=dict(zip(arms, lists, strict=True)),
                arrangement=build_arrangement(resolved.request.rules, self._catalogue),
                list_length=resolved.request.list_length,
                rng=pipeline.rng,
            )
            for resolved, *lists in zip(group, *lists_of_arms, strict=True)
        ]

    def _rank_together(
        self, pipeline: RankingPipeline, requests_by_arm: RequestsByArm
    ) -> list[RankedList]:
        resolved_requests = [resolved for group in requests_by_arm.values() for resolved in group]
        constraints = self._build_constraints(requests_by_arm)
        queries = self._features.load_queries(resolved_requests)
        if constraints.filters:
            queries = replace(queries, filters=constraints.filters)
        lists = rank_and_arrange(
            pipeline=self._adapt_pipeline(pipeline, requests_by_arm, resolved_requests[0]),
            queries=queries,
            groups=[
                QueryGroup(self._sources.get(arm), len(group))
                for arm, group in requests_by_arm.items()
            ],
            list_lengths=[resolved.request.list_length for resolved in resolved_requests],
            arrangements=constraints.arrangements,
        )
        for index, resolved in enumerate(resolved_requests):
            if resolved.request.is_explained:
                lists[index] = self._add_reasons(lists[index], queries, index)
        return lists

    def _add_reasons(self, ranked: RankedList, queries: QueryBatch, index: int) -> RankedList:
        query = queries.select_queries(np.array([index]))
        return ranked._replace(reasons=self._explainer.explain_list(query, ranked))

    def _build_constraints(self, requests_by_arm: RequestsByArm) -> _Constraints:
        constraints = _Constraints(filters={}, arrangements={})
        start = 0
        for arm, group in requests_by_arm.items():
            needs_repeats = arm in self._repeating_arms
            for index, resolved in enumerate(group, start):
                request = resolved.request
                if needs_repeats or request.has_constraints:
                    constraints.filters[index] = build_query_filter(
                        request, self._catalogue, needs_repeats=needs_repeats
                    )
                    if request.rules.needs_arrangement:
                        arrangement = build_arrangement(request.rules, self._catalogue)
                        constraints.arrangements[index] = arrangement
            start += len(group)
        return constraints

    def _adapt_pipeline(
        self, pipeline: RankingPipeline, requests_by_arm: RequestsByArm, first: ResolvedRequest
    ) -> RankingPipeline:
        is_pass_through = not self._pass_through_arms.isdisjoint(requests_by_arm)
        if not self._plan.config.is_similar:
            return replace(pipeline, rules=()) if is_pass_through else pipeline
        # The reranker's click counts are for single anchor items.
        keeps_order = is_pass_through or bool(first.request.basket_item_ids)
        return replace(
            pipeline,
            # Popular items are seldom similar ones, so the other arms come before the fallback.
            backup_sources=[source for arm, source in self._sources.items() if arm != HOLDOUT_ARM],
            rules=(),
            reranker=None if keeps_order else self._reranker,
        )


def find_remote_arms(plan: Plan) -> dict[str, Remote]:
    arms = {name: spec.build_arm() for name, spec in plan.config.arm_specs.items()}
    return {name: arm for name, arm in arms.items() if isinstance(arm, Remote)}
