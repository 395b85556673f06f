"""Evaluation of arms on held-out interactions, for case 1 and `armlane evaluate`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from armlane.arms.base import Model
from armlane.arms.spec import ArmSpec
from armlane.common.array_types import BoolArray
from armlane.common.frozen_model import FrozenModel
from armlane.data.interactions import InteractionMatrix
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.ranking.fallback import FallbackKind, create_fallback_source
from armlane.ranking.pipeline import RankingPipeline
from armlane.training.fitting import fit_spec, wrap_fit_errors
from armlane.training.ranking_metrics import RankingMetrics

HELD_OUT_FRACTION = 0.2
MIN_TIME_SPAN_SECONDS = 86_400
"""History that was sent at once without times has only its times of arrival, which say nothing."""
MAX_USER_COUNT = 2000
"""A sample of this size suffices to rank the arms, and bounds the cost of an evaluation."""


@dataclass(frozen=True)
class EvaluationSplit:
    training_data: TrainingData
    queries: QueryBatch
    held_out: InteractionMatrix
    """One row for each query."""

    @classmethod
    def from_mask(
        cls,
        data: TrainingData,
        held_out_mask: BoolArray,
        rng: Generator,
        max_user_count: int = MAX_USER_COUNT,
    ) -> Self:
        """Hold out the entries in `held_out_mask`, and sample the users with a held-out hit."""
        training_data = data.hold_out(held_out_mask)
        held_out = data.interactions.filter_entries(held_out_mask)
        eligible_users = np.unique(held_out.user_indices[held_out.is_hit])
        user_indices = rng.permutation(eligible_users)[:max_user_count]
        return cls(
            training_data=training_data,
            queries=QueryBatch.from_training_data(training_data, user_indices),
            held_out=held_out.select_users(user_indices),
        )

    def with_random_anchors(self, rng: Generator) -> Self:
        """Make each query ask for the items similar to one of its user's training hits."""
        hits = self.queries.interactions.get_positive_matrix()
        hit_counts = np.diff(hits.indptr)
        drawn_entries = hits.indptr[:-1] + rng.integers(hit_counts.clip(min=1))
        has_hit = hit_counts > 0
        anchor_items = np.full(len(self.queries), -1, np.int32)
        anchor_items[has_hit] = hits.indices[drawn_entries[has_hit]]
        return replace(self, queries=replace(self.queries, anchor_items=anchor_items))

    def evaluate_model(
        self, model: Model, fallback_kind: FallbackKind, list_length: int, rng: Generator
    ) -> RankingMetrics:
        """Rank the queries with `model`, which was fitted on `training_data`."""
        fallback = create_fallback_source(fallback_kind, self.training_data.item_count)
        pipeline = RankingPipeline(fallback=fallback, rng=rng)
        ranked = pipeline.rank_with_model(model, self.queries, list_length)
        return RankingMetrics(
            item_indices=ranked.item_indices,
            held_out=self.held_out,
            training_interactions=self.training_data.interactions,
        )


class EvaluationConfig(FrozenModel):
    """The offline evaluation by which case 1 chooses an arm."""

    fallback_kind: FallbackKind
    list_length: int
    is_similar: bool = False
    """Whether the placement serves similar items."""

    def count_held_out_hits(self, spec: ArmSpec, data: TrainingData, rng: Generator) -> int:
        """Fit `spec` on a part of `data`, and count the remaining hits that it recommends.

        Generators from the same seed give the same split, whatever has been drawn from them.
        """
        if not spec.arm_type.runs_offline:
            return 0
        [evaluation_rng] = rng.spawn(1)
        split = _split_data(data, evaluation_rng)
        if len(split.queries) == 0:
            return 0
        if self.is_similar:
            split = split.with_random_anchors(evaluation_rng)
        with wrap_fit_errors():
            model = fit_spec(spec, split.training_data, evaluation_rng)
            metrics = split.evaluate_model(
                model, self.fallback_kind, self.list_length, evaluation_rng
            )
        return metrics.hit_count


def select_latest_entries(interactions: InteractionMatrix, fraction: float) -> BoolArray:
    """All users are split at one timestamp, so that no arm trains on the future."""
    timestamps = interactions.entries.timestamps
    is_latest: BoolArray = timestamps > np.quantile(timestamps[timestamps > 0], 1 - fraction)
    return is_latest


def _split_data(data: TrainingData, rng: Generator) -> EvaluationSplit:
    """Split by time if the history has times, and otherwise at random."""
    ordered_data = _order_users_by_history(data, rng)
    interactions = ordered_data.interactions
    timestamps = interactions.entries.timestamps[interactions.is_hit]
    if len(timestamps) and timestamps.all() and np.ptp(timestamps) >= MIN_TIME_SPAN_SECONDS:
        held_out_mask = select_latest_entries(interactions, HELD_OUT_FRACTION)
    else:
        held_out_mask = rng.random(len(interactions.item_indices)) < HELD_OUT_FRACTION
    return EvaluationSplit.from_mask(ordered_data, held_out_mask, rng)


def _order_users_by_history(data: TrainingData, rng: Generator) -> TrainingData:
    """Sort the users by a random hash of their interactions, and drop those who have none.

    The split is then independent of user numbering, which differs between service and simulator.
    """
    interactions = data.interactions
    item_salts = 1 + rng.random(data.item_count)
    entry_hashes = item_salts[interactions.item_indices] * (1 + interactions.is_hit)
    user_hashes = np.bincount(interactions.user_indices, entry_hashes)
    empty_user_count = np.count_nonzero(user_hashes == 0)
    return data.select_users(np.argsort(user_hashes)[empty_user_count:])
