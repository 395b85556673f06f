"""Gathers the candidates of each query, and computes the ranker's features for them.

Serving and training both call `FeatureExtractor.extract`, so their features cannot diverge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from armlane.arms.blend.candidates import Channel, collect_candidates, look_up_scores
from armlane.arms.blend.item_profiles import PROFILE_SIZE, ItemProfiles
from armlane.arms.blend.ranker import RankerInputs
from armlane.arms.buy_again import BuyAgainModel
from armlane.arms.recent_history import HORIZON_COUNT, RecentHistory
from armlane.arms.sequence import SequenceModel
from armlane.common.array_types import BoolArray, FloatArray, IntArray
from armlane.data.query import QueryBatch
from armlane.retrieval.candidates import CandidateSource, ScoredCandidates

TREND_QUOTAS = (16, 12, 12, 6, 4)
"""For each half-life."""
HORIZON_QUOTAS = (12, 10, 10)
MEMBER_QUOTA = 8
REPEAT_QUOTAS = (30, 0, 0)
"""For the score of `buy_again`, the order count and the recency."""

MAX_NARROW_FRACTION = 0.25
"""A filter that keeps more of the catalogue also keeps enough of the leading trends."""

TREND_FLOOR = 0.002
SCORE_FLOOR = 0.02
"""Added to a score's ratio to the query's best score, before the logarithm is taken."""
BEST_SCORE_FLOOR = 1e-4
SECONDS_PER_WEEK = 7 * 86_400


def get_initial_weights(member_count: int) -> FloatArray:
    """Return the linear weights of an untrained ranker, in the order of the candidate features."""
    profiles = [0.0] * 2 * PROFILE_SIZE
    similarities = [0.7] * HORIZON_COUNT
    trends = [0.1, 0.15, 0.15, 0.1, 0.05]
    horizons = [0.3, 0.2, 0.2]
    repeats = [0.8, 0.0, 0.0]
    members = [0.2] * member_count
    return np.array(profiles + similarities + trends + horizons + repeats + members, np.float32)


class FeatureGroup(NamedTuple):
    candidate_features: FloatArray
    """Shape (features, queries, candidates)."""
    query_features: FloatArray
    """Shape (features, queries)."""


class ExtractedFeatures(NamedTuple):
    item_indices: IntArray
    """Shape (queries, candidates), padded with -1."""
    inputs: RankerInputs
    """The members' features come last, one for each."""
    burst_counts: FloatArray
    """Each candidate's trend count at the shortest half-life."""


@dataclass(frozen=True)
class FeatureExtractor:
    sequence: SequenceModel
    buy_again: BuyAgainModel
    members: Sequence[CandidateSource]
    profiles: ItemProfiles

    def extract(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int = 1
    ) -> ExtractedFeatures:
        history = self.sequence.load_history(queries)
        allows_repeats = _get_repeat_mask(queries)
        channels = [
            *map(Channel, self.sequence.retrieve_by_horizon(history), HORIZON_QUOTAS, strict=True)
        ]
        channels += self._get_repeat_channels(queries, is_needed=bool(allows_repeats.any()))
        channels += [
            Channel(member.retrieve(queries, rng, depth_multiplier), MEMBER_QUOTA)
            for member in self.members
        ]
        trend_channels = _get_trend_channels(queries, depth_multiplier)
        item_indices = collect_candidates(queries, trend_channels + channels, depth_multiplier)
        is_candidate = item_indices >= 0

        trends = queries.items.trends
        trend_counts = trends.get_counts(item_indices.ravel()) * is_candidate.ravel()
        trend_fractions = (trend_counts / trends.totals).astype(np.float32)
        sources = [channel.candidates for channel in channels]
        similarities = self.sequence.compute_similarities(history, item_indices) * is_candidate
        groups = [
            self._describe_profiles(history, item_indices),
            FeatureGroup(similarities, similarities.max(axis=2)),
            _describe_scores(trend_fractions.reshape(-1, *item_indices.shape), TREND_FLOOR),
            _describe_scores(look_up_scores(sources, item_indices, trends.item_count), SCORE_FLOOR),
        ]
        query_features = [_describe_users(queries, allows_repeats)]
        query_features += [group.query_features for group in groups]
        return ExtractedFeatures(
            item_indices=item_indices,
            inputs=RankerInputs(
                candidate_features=np.concatenate([group.candidate_features for group in groups]),
                query_features=np.concatenate(query_features).T,
                is_candidate=is_candidate,
            ),
            burst_counts=trend_counts[0].reshape(item_indices.shape),
        )

    def _get_repeat_channels(self, queries: QueryBatch, *, is_needed: bool) -> list[Channel]:
        if not is_needed:
            return [Channel(ScoredCandidates(np.empty((1, 0), np.float32)), 0)] * len(REPEAT_QUOTAS)
        history = self.buy_again.load_history(queries)
        candidates = self.buy_again.score_history(history)
        recencies = 1 / (1 + history.last_ages / SECONDS_PER_WEEK)
        scores = (candidates.scores, history.order_counts, recencies)
        return [
            Channel(candidates._replace(scores=channel_scores), quota)
            for channel_scores, quota in zip(scores, REPEAT_QUOTAS, strict=True)
        ]

    def _describe_profiles(self, history: RecentHistory, item_indices: IntArray) -> FeatureGroup:
        item_profiles = self.profiles.get_item_profiles(item_indices)
        user_profiles = self.profiles.get_user_profiles(history)
        distances = np.abs(item_profiles - user_profiles[:, :, np.newaxis])
        return FeatureGroup(np.concatenate((item_profiles, distances)), user_profiles)


def _get_repeat_mask(queries: QueryBatch) -> BoolArray:
    allows_repeats = np.zeros(len(queries), bool)
    for query_index, query_filter in queries.filters.items():
        has_own_exclusions = query_filter.excluded_event_types is not None
        allows_repeats[query_index] = query_filter.allows_repeats or has_own_exclusions
    return allows_repeats


def _get_trend_channels(queries: QueryBatch, depth_multiplier: int) -> list[Channel]:
    """A trending item is seldom similar to an anchor item, so such queries take none."""
    if queries.anchor_items is not None:
        return []
    trends = queries.items.trends
    narrow_items = queries.get_narrow_items()
    if narrow_items is not None and len(narrow_items) < MAX_NARROW_FRACTION * trends.item_count:
        ranking = trends.rank_items(narrow_items)
    elif depth_multiplier > 1:
        ranking = trends.rank_items(np.arange(trends.item_count, dtype=np.int32))
    else:
        ranking = trends.rank_leaders()
    return [
        Channel(ScoredCandidates(counts[np.newaxis], item_indices[np.newaxis]), quota)
        for item_indices, counts, quota in zip(*ranking, TREND_QUOTAS, strict=True)
    ]


def _describe_scores(scores: FloatArray, floor: float) -> FeatureGroup:
    """A candidate gets its score relative to the best, and the query gets the best score."""
    best_scores = scores.max(axis=2)
    scores /= best_scores[:, :, np.newaxis] + 1e-12
    scores += floor
    return FeatureGroup(np.log(scores, out=scores), np.log(best_scores + BEST_SCORE_FLOOR))


def _describe_users(queries: QueryBatch, allows_repeats: BoolArray) -> FloatArray:
    """Return shape (features, queries). The latest event of an anchor or an import has no time."""
    sequences = queries.sequences
    history_lengths = queries.interactions.count_by_user(
        queries.interactions.entries.signals.astype(bool)
    )
    has_events = sequences.indptr[1:] > sequences.indptr[:-1]
    latest_timestamps = np.append(sequences.timestamps, 0)[sequences.indptr[1:] - 1] * has_events
    idle_seconds = np.maximum(queries.items.trends.latest_timestamp - latest_timestamps, 0)
    features = (
        np.log1p(history_lengths),
        history_lengths == 0,
        np.log1p(idle_seconds * (latest_timestamps > 0)),
        allows_repeats,
    )
    return np.array(features, np.float32)
