"""Item-to-item transition scores, and low-rank embeddings of them."""

from heapq import heappop, heappush, heapreplace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, diags_array

from armlane.arms.recent_history import compute_gap_weight
from armlane.common.array_types import BoolArray, FloatArray, SparseMatrix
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
from armlane.data.sequences import EventSequences

WINDOW = 20
"""The greatest number of steps between two events that count as a transition."""
STEP_WEIGHTS = np.arange(1, WINDOW + 1, dtype=np.float32) ** -0.75
SIMULTANEOUS_WEIGHT = 0.25
"""Replaces the step weight for events with one timestamp, such as the lines of an order."""
BACKWARD_WEIGHT = 0.3
"""The weight of a transition in the opposite direction."""
SOURCE_POPULARITY_EXPONENT = -0.6
TARGET_POPULARITY_EXPONENT = -0.2
POPULARITY_SMOOTHING = 0.5
POWER_ITERATION_COUNT = 2
OVERSAMPLING = 8


class WeightedEvents(NamedTuple):
    """Events grouped by user, oldest first."""

    user_indices: IntVector
    item_indices: IntVector
    timestamps: DoubleVector
    weights: FloatVector


def compute_transition_scores(
    sequences: EventSequences, weights: FloatArray, is_visible: BoolArray, neighbour_count: int
) -> CsrMatrix:
    """Return, for each item, the visible items that most often come near it, best first.

    A transition has the `weights` entry of its later event, decayed by the steps and the time
    between the two. The sums are scaled down by the popularity of both items.
    """
    item_count = len(is_visible)
    events = WeightedEvents(
        sequences.user_indices, sequences.item_indices, sequences.timestamps, weights
    )
    event_count = len(weights)
    events_by_item = csr_array(
        (weights, (events.item_indices, np.arange(event_count))), (item_count, event_count)
    )
    popularity = events_by_item.sum(axis=1) + np.float32(POPULARITY_SMOOTHING)
    target_scales = (is_visible * popularity**TARGET_POPULARITY_EXPONENT).astype(np.float32)

    neighbours = np.zeros((item_count, neighbour_count), np.int32)
    scores = np.zeros((item_count, neighbour_count), np.float32)
    _find_neighbours(
        events, CsrMatrix.from_scipy(events_by_item), target_scales, neighbours, scores
    )
    scores *= popularity[:, np.newaxis] ** SOURCE_POPULARITY_EXPONENT
    is_filled = scores > 0
    return CsrMatrix(
        indptr=np.append(0, is_filled.sum(axis=1).cumsum()).astype(np.int32),
        indices=neighbours[is_filled],
        data=scores[is_filled],
        column_count=item_count,
    )


class TransitionEmbeddings(NamedTuple):
    """Unit vectors by item. `source[a] @ target[b]` estimates how b follows a.

    They also score pairs that never occurred together, which matters most in sparse logs. The
    last row is 0, for the items that are newer than the fit.
    """

    source: FloatMatrix
    target: FloatMatrix


def embed_transitions(
    scores: CsrMatrix, popularity: FloatArray, factor_count: int, rng: Generator
) -> TransitionEmbeddings:
    """Factorise the square roots of the cosine-normalised transition counts."""
    source_scales = diags_array(popularity ** (-0.5 - SOURCE_POPULARITY_EXPONENT))
    target_scales = diags_array(popularity ** (-0.5 - TARGET_POPULARITY_EXPONENT))
    matrix = (source_scales @ scores.to_scipy() @ target_scales).sqrt().astype(np.float32)

    # Randomised SVD: Halko, Martinsson and Tropp, SIAM Review 2011.
    basis = rng.standard_normal((len(popularity), factor_count + OVERSAMPLING), np.float32)
    for _ in range(POWER_ITERATION_COUNT):
        basis = _iterate_subspace(matrix, basis)
    projected = matrix @ basis
    eigenvalues, eigenvectors = np.linalg.eigh(projected.T @ projected)
    rotation = eigenvectors[:, -factor_count:]
    root_singular_values = eigenvalues[-factor_count:].clip(min=1e-9) ** 0.25
    return TransitionEmbeddings(
        source=_normalise_rows(projected @ rotation / root_singular_values),
        target=_normalise_rows(basis @ rotation * root_singular_values),
    )


def _iterate_subspace(matrix: SparseMatrix, basis: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.qr(matrix.T @ (matrix @ basis)).Q)


def _normalise_rows(vectors: FloatArray) -> FloatArray:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.pad(vectors / (norms + 1e-3), ((0, 1), (0, 0))).astype(np.float32, order="C")


@jit
def _find_neighbours(
    events: WeightedEvents,
    events_by_item: CsrMatrix,
    target_scales: FloatVector,
    neighbours: Out[IntMatrix],
    scores: Out[FloatMatrix],
) -> None:
    sums = np.zeros(len(target_scales), np.float32)
    targets = [np.int32(0) for _ in range(0)]  # typed, and empty
    heap = [(np.float32(0), np.int32(0)) for _ in range(0)]
    for item in range(len(neighbours)):
        start = events_by_item.indptr[item]
        for event in events_by_item.indices[start : events_by_item.indptr[item + 1]]:
            _add_transitions(events, event, sums, targets)
        for target in targets:
            entry = (sums[target] * target_scales[target] * np.float32(target != item), target)
            sums[target] = 0
            if len(heap) < neighbours.shape[1]:
                heappush(heap, entry)
            elif entry[0] > heap[0][0]:
                heapreplace(heap, entry)
        targets.clear()
        while heap:
            score, target = heappop(heap)
            neighbours[item, len(heap)] = target
            scores[item, len(heap)] = score


@jit_inline
def _add_transitions(
    events: WeightedEvents, event: int, sums: FloatVector, targets: list[np.int32]
) -> None:
    """Add the transitions from `event` to `sums`, and list each item that gets its first."""
    user_indices = events.user_indices
    for other in range(max(0, event - WINDOW), min(len(user_indices), event + WINDOW + 1)):
        if other == event or user_indices[other] != user_indices[event]:
            continue
        gap_seconds = abs(events.timestamps[other] - events.timestamps[event])
        weight = SIMULTANEOUS_WEIGHT
        if gap_seconds > 0:
            weight = STEP_WEIGHTS[abs(other - event) - 1] * compute_gap_weight(gap_seconds)
            weight *= 1 if other > event else BACKWARD_WEIGHT
        target = events.item_indices[other]
        if sums[target] == 0:
            targets.append(target)
        sums[target] += weight * events.weights[max(event, other)]
