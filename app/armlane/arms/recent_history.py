"""A query's latest items, weighted for a short, a medium and a long horizon at once."""

from typing import NamedTuple, Self

import numpy as np

from armlane.common.array_types import FloatArray
from armlane.common.csr import CsrMatrix
from armlane.common.jit import (
    DoubleVector,
    FloatMatrix,
    FloatVector,
    IntMatrix,
    IntVector,
    Out,
    jit,
    jit_inline,
)
from armlane.data.events import EventType
from armlane.data.sequences import EventSequences
from armlane.retrieval.candidates import MISSING_SCORE, ScoredCandidates

SHORT_HORIZON, MEDIUM_HORIZON, LONG_HORIZON = range(3)
HORIZON_COUNT = 3
STEP_DECAYS = (0.3, 0.8, 0.97)
"""For each horizon, the factor by which every later event multiplies an event's weight."""
MAX_HISTORY_LENGTH = 40

_WEIGHT_BY_EVENT_TYPE = np.ones(len(EventType), np.float32)
_WEIGHT_BY_EVENT_TYPE[EventType.VIEW] = 0.5
_WEIGHT_BY_EVENT_TYPE[[EventType.ADD_TO_CART, EventType.PURCHASE]] = 1.5


def get_event_weights(sequences: EventSequences) -> FloatArray:
    """Return each event's weight by its type, or 0 if it shows no interest."""
    return _WEIGHT_BY_EVENT_TYPE.take(sequences.event_types) * sequences.is_positive


@jit_inline
def compute_gap_weight(gap_seconds: float) -> float:
    """Return a weight that falls slowly with time: 0.7 after an hour, 0.4 after a few days."""
    return float(1 / (1 + 0.1 * np.log1p(np.float32(gap_seconds / 600))) ** 2)


class RecentHistory(NamedTuple):
    """One row for each query in CSR layout, latest item first."""

    indptr: IntVector
    item_indices: IntVector
    weights: FloatMatrix
    """Shape (entries, horizons). For each horizon, a query's weights sum to 1."""

    @classmethod
    def from_sequences(cls, sequences: EventSequences, item_count: int) -> Self:
        """Only the first `item_count` items are included."""
        history = cls(
            indptr=np.zeros_like(sequences.indptr),
            item_indices=np.empty_like(sequences.item_indices),
            weights=np.empty((len(sequences.item_indices), HORIZON_COUNT), np.float32),
        )
        event_weights = get_event_weights(sequences) * (sequences.item_indices < item_count)
        _weigh_events(
            sequences.indptr, sequences.item_indices, sequences.timestamps, event_weights, history
        )
        return history

    def sum_rows(self, matrix: CsrMatrix, max_row_length: int) -> list[ScoredCandidates]:
        """Return the weighted sum of the items' rows of `matrix`, for each horizon."""
        query_count = len(self.indptr) - 1
        max_length = int((self.indptr[1:] - self.indptr[:-1]).max(initial=0))
        max_width = min(matrix.column_count, max_length * max_row_length)
        item_indices = np.empty((query_count, max_width + 1), np.int32)
        scores = np.empty((HORIZON_COUNT * query_count, max_width + 1), np.float32)
        _sum_rows(self, matrix, item_indices, scores)
        horizon_scores = scores.reshape(HORIZON_COUNT, query_count, -1)
        return [ScoredCandidates(scores, item_indices) for scores in horizon_scores]

    def average_vectors(self, vectors: FloatArray) -> FloatArray:
        """Return the weighted means of the items' `vectors`, of shape (queries, horizons, size)."""
        shape = (len(self.indptr) - 1, HORIZON_COUNT, vectors.shape[1])
        means = np.zeros(shape, np.float32)
        _add_vectors(self, vectors, means.reshape(-1, vectors.shape[1]))
        return means


@jit
def _weigh_events(
    indptr: IntVector,
    item_indices: IntVector,
    timestamps: DoubleVector,
    event_weights: FloatVector,
    history: Out[RecentHistory],
) -> None:
    """Events with one timestamp weigh the same. Only the long horizon ignores time gaps."""
    entry_count = 0
    recencies = np.empty(HORIZON_COUNT, np.float32)
    totals = np.empty(HORIZON_COUNT, np.float32)
    for query in range(len(indptr) - 1):
        latest = previous = indptr[query + 1] - 1
        step_count = 0
        recencies[:] = 1
        totals[:] = 0
        for event in range(latest, indptr[query] - 1, -1):
            if event_weights[event] == 0 or step_count == MAX_HISTORY_LENGTH:
                continue
            if step_count == 0:
                latest = previous = event
            if timestamps[event] < timestamps[previous]:
                gap_weight = compute_gap_weight(timestamps[latest] - timestamps[event])
                for horizon, step_decay in enumerate(STEP_DECAYS):
                    recencies[horizon] = step_decay**step_count
                    recencies[horizon] *= 1 if horizon == LONG_HORIZON else gap_weight
            history.item_indices[entry_count] = item_indices[event]
            for horizon in range(HORIZON_COUNT):
                history.weights[entry_count, horizon] = recencies[horizon] * event_weights[event]
                totals[horizon] += history.weights[entry_count, horizon]
            previous = event
            step_count += 1
            entry_count += 1
        history.indptr[query + 1] = entry_count
        for entry in range(history.indptr[query], entry_count):
            for horizon in range(HORIZON_COUNT):
                history.weights[entry, horizon] /= totals[horizon]


@jit
def _sum_rows(
    history: RecentHistory,
    matrix: CsrMatrix,
    item_indices: Out[IntMatrix],
    scores: Out[FloatMatrix],
) -> None:
    """`scores` has the rows of all queries for one horizon, then those for the next."""
    query_count = len(item_indices)
    indptr, columns, values, column_count = matrix
    sums = np.zeros((column_count, 4), np.float32)  # padded to the width of a vector register
    for query in range(query_count):
        candidates = item_indices[query]
        candidate_count = np.uint32(0)
        for entry in range(history.indptr[query], history.indptr[query + 1]):
            short_weight, medium_weight, long_weight = history.weights[entry]
            row = history.item_indices[entry]
            for index in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                item = np.uint32(columns[index])
                # Branch-free: every item is written, but kept only at its first term.
                candidates[candidate_count] = item
                candidate_count += np.uint32(sums[item, LONG_HORIZON] == 0)
                sums[item, SHORT_HORIZON] += short_weight * values[index]
                sums[item, MEDIUM_HORIZON] += medium_weight * values[index]
                sums[item, LONG_HORIZON] += long_weight * values[index]
        candidates[candidate_count:] = -1
        for horizon in range(HORIZON_COUNT):
            horizon_scores = scores[horizon * query_count + query]
            horizon_scores[candidate_count:] = MISSING_SCORE
            for column in range(candidate_count):
                horizon_scores[column] = sums[np.uint32(candidates[column]), horizon]
                sums[np.uint32(candidates[column]), horizon] = 0


@jit
def _add_vectors(history: RecentHistory, vectors: FloatMatrix, means: Out[FloatMatrix]) -> None:
    """An item past the end of `vectors` uses the last one."""
    for query in range(len(history.indptr) - 1):
        for entry in range(history.indptr[query], history.indptr[query + 1]):
            vector = vectors[min(history.item_indices[entry], len(vectors) - 1)]
            for horizon in range(HORIZON_COUNT):
                weight = history.weights[entry, horizon]
                mean = means[query * HORIZON_COUNT + horizon]
                for index in range(len(mean)):
                    mean[index] += weight * vector[index]
