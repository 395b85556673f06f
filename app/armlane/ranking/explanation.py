"""Finds which of a user's items a score depends on, by scoring again without each of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armlane.common.array_types import FloatArray, IntArray
from armlane.data.query import QueryBatch, QueryFilter
from armlane.data.sequences import EventSequences
from armlane.retrieval.candidates import DEPTH_GROWTH, CandidateSource

MAX_TESTED_ITEM_COUNT = 20
MAX_DEPTH_MULTIPLIER = DEPTH_GROWTH**3
MIN_RELATIVE_LOSS = 0.01
"""A smaller loss of score is taken as no dependence."""


class Dependence(NamedTuple):
    is_personalised: bool
    """Whether the item would score lower for a user without any history."""
    history_item: int | None
    """The recent item whose removal lowers the score most, if any lowers it."""


def find_dependences(
    source: CandidateSource, query: QueryBatch, item_indices: Sequence[int]
) -> list[Dependence]:
    """Return the dependence of each item's score. `query` is one query, as a model sees it."""
    recent_items = _get_recent_items(query.sequences)
    query = _exclude_items(query, np.setdiff1d(recent_items, item_indices))

    depth_multiplier = 1
    scores = _score_items(source, query, item_indices, depth_multiplier)
    while np.isinf(scores).any() and depth_multiplier < MAX_DEPTH_MULTIPLIER:
        depth_multiplier *= DEPTH_GROWTH
        scores = _score_items(source, query, item_indices, depth_multiplier)

    removals = [query.interactions.item_indices, *recent_items[:, np.newaxis]]
    reduced_scores = np.array(
        [
            _score_items(source, _remove_history(query, removed), item_indices, depth_multiplier)
            for removed in removals
        ]
    )
    is_lower = reduced_scores < scores - MIN_RELATIVE_LOSS * np.abs(scores)
    dependences = []
    for column in range(len(item_indices)):
        is_personalised = bool(is_lower[0, column])
        history_item = None
        if is_personalised and is_lower[1:, column].any():
            history_item = int(recent_items[reduced_scores[1:, column].argmin()])
        dependences.append(Dependence(is_personalised, history_item))
    return dependences


def _get_recent_items(sequences: EventSequences) -> IntArray:
    """Return distinct items, the latest first."""
    positive_items = sequences.item_indices[sequences.is_positive]
    distinct_items = list(dict.fromkeys(positive_items[::-1].tolist()))
    return np.array(distinct_items[:MAX_TESTED_ITEM_COUNT], np.int32)


def _exclude_items(query: QueryBatch, item_indices: IntArray) -> QueryBatch:
    """An item that leaves the history must not become a candidate that competes with the list."""
    query_filter = query.filters.get(0) or QueryFilter(np.ones(query.interactions.item_count, bool))
    allowed_mask = query_filter.allowed_mask.copy()
    allowed_mask[item_indices] = False
    return replace(query, filters={0: replace(query_filter, allowed_mask=allowed_mask)})


def _remove_history(query: QueryBatch, item_indices: IntArray) -> QueryBatch:
    def load_sequences(query_indices: IntArray, length: int) -> EventSequences:
        sequences = query.load_sequences(query_indices, length)
        return sequences.filter_events(~np.isin(sequences.item_indices, item_indices))

    is_kept = ~np.isin(query.interactions.item_indices, item_indices)
    interactions = query.interactions.filter_entries(is_kept)
    return replace(query, interactions=interactions, load_sequences=load_sequences)


def _score_items(
    source: CandidateSource, query: QueryBatch, item_indices: Sequence[int], depth_multiplier: int
) -> FloatArray:
    # The seed is the same in every call, so that only the history can change a score.
    candidates = source.retrieve(query, np.random.default_rng(0), depth_multiplier)
    return candidates.to_dense(1, query.interactions.item_count).take(item_indices)
