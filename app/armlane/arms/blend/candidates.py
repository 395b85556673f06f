"""The union of several sources' best eligible candidates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armlane.common.array_types import FloatArray, IntArray
from armlane.common.jit import FloatMatrix, IntMatrix, IntVector, Out, jit
from armlane.data.query import QueryBatch
from armlane.retrieval.candidates import ScoredCandidates
from armlane.retrieval.filters import ItemFilter
from armlane.retrieval.top_k import ListBuffers, append_top_k


class Channel(NamedTuple):
    """One score of one source."""

    candidates: ScoredCandidates
    quota: int
    """How many candidates it adds to those of the channels before it."""


def collect_candidates(
    queries: QueryBatch, channels: Sequence[Channel], depth_multiplier: int
) -> IntArray:
    """Let each channel in turn add its best items that are eligible and not yet included.

    Return an array of shape (queries, candidates), padded with -1.
    """
    item_count = queries.interactions.item_count
    quotas = [min(channel.quota * depth_multiplier, item_count) for channel in channels]
    lists = ListBuffers.allocate(np.zeros(len(queries), np.int32), sum(quotas) + 1)
    item_filter = ItemFilter.from_queries(queries)
    query_indices = np.arange(len(queries), dtype=np.int32)
    scan_starts = np.zeros(len(queries), np.float32)  # which is fastest for a sorted channel
    is_incomplete = np.empty(len(queries), bool)
    for channel, quota in zip(channels, quotas, strict=True):
        if quota and channel.candidates.scores.size:
            # Without its upper bounds, a source's best known items are accepted as they are.
            candidates = ScoredCandidates(
                channel.candidates.scores, channel.candidates.item_indices
            )
            np.add(lists.lengths, quota, out=lists.target_lengths)
            append_top_k(
                candidates,
                0,
                query_indices,
                scan_starts,
                item_filter,
                lists,
                is_incomplete,
            )
    return np.ascontiguousarray(lists.item_indices[:, : lists.lengths.max(initial=1)])


def look_up_scores(
    sources: Sequence[ScoredCandidates], item_indices: IntArray, item_count: int
) -> FloatArray:
    """Return shape (sources, queries, candidates), with 0 for a missing or negative score."""
    scores = np.zeros((len(sources), *item_indices.shape), np.float32)
    column_numbers = np.zeros(item_count + 1, np.int32)
    for source, source_scores in zip(sources, scores, strict=True):
        if not source.scores.size:
            continue
        if source.is_in_item_order:
            _gather_scores(source.scores, item_indices, source_scores)
        else:
            _join_scores(source, item_indices, column_numbers, source_scores)
    return scores


@jit
def _gather_scores(
    source_scores: FloatMatrix, item_indices: IntMatrix, scores: Out[FloatMatrix]
) -> None:
    for query in range(len(scores)):
        row = source_scores[query % len(source_scores)]
        for column, item in enumerate(item_indices[query]):
            if 0 <= item < len(row):
                scores[query, column] = max(row[item], np.float32(0))


@jit
def _join_scores(
    source: ScoredCandidates,
    item_indices: IntMatrix,
    column_numbers: Out[IntVector],
    scores: Out[FloatMatrix],
) -> None:
    """`column_numbers` is zeroed scratch space. Its index is item + 1, to include padding."""
    for query in range(len(scores)):
        for column, item in enumerate(item_indices[query]):
            column_numbers[item + 1] = (column + 1) * (item >= 0)
        source_items = source.item_indices[query % len(source.item_indices)]
        source_scores = source.scores[query % len(source.scores)]
        for entry in range(len(source_items)):
            column_number = column_numbers[np.uint32(source_items[entry] + 1)]
            if column_number:
                scores[query, column_number - 1] = max(source_scores[entry], np.float32(0))
        for item in item_indices[query]:
            column_numbers[item + 1] = 0
