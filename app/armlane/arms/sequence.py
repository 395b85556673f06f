"""Next-item recommendation from the transitions in users' event sequences.

Like PCTM (Petrov et al., RecSys 2026), it sums first-order transitions over the user's latest
items. It also weighs each transition by its time gap, its event type and its age.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from pydantic import Field

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.arms.recent_history import MEDIUM_HORIZON, RecentHistory, get_event_weights
from armlane.arms.transitions import (
    POPULARITY_SMOOTHING,
    TransitionEmbeddings,
    compute_transition_scores,
    embed_transitions,
)
from armlane.common.array_types import FloatArray, IntArray
from armlane.common.csr import CsrMatrix
from armlane.data.query import QueryBatch
from armlane.data.row_selection import RowSelection, select_ranges
from armlane.data.sequences import EventSequences
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates

HALF_LIFE_FRACTION = 0.25
"""An event's weight halves for each such fraction of the training events that came after it."""
EMBEDDING_NEIGHBOUR_FACTOR = 3
"""The embeddings are fitted on this many times the neighbours that a request reads."""


@dataclass(frozen=True)
class SequenceModel(RetrievalModel):
    transitions: CsrMatrix
    """Shape (items, items)."""
    neighbour_count: int
    """The most entries in a row of `transitions`."""
    embeddings: TransitionEmbeddings
    """For `blend`, which scores candidates from any source with them."""

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        return self.retrieve_by_horizon(self.load_history(queries))[MEDIUM_HORIZON]

    def load_history(self, queries: QueryBatch) -> RecentHistory:
        return RecentHistory.from_sequences(queries.sequences, self.transitions.row_count)

    def retrieve_by_horizon(self, history: RecentHistory) -> list[ScoredCandidates]:
        return history.sum_rows(self.transitions, self.neighbour_count)

    def compute_similarities(self, history: RecentHistory, item_indices: IntArray) -> FloatArray:
        """Score items of shape (queries, candidates). Return (horizons, queries, candidates)."""
        user_vectors = history.average_vectors(self.embeddings.source)
        item_vectors = self.embeddings.target.take(item_indices, axis=0, mode="clip")
        return (item_vectors @ user_vectors.mT).transpose(2, 0, 1)


class Sequence(Arm):
    """The items that most often follow the user's latest ones."""

    model_type = SequenceModel

    k: int = Field(50, ge=1, le=1000)
    """The number of successors that each item keeps."""
    factors: int = Field(64, ge=1, le=512)
    """The size of the embeddings that `blend` uses."""
    max_events: int = Field(2_000_000, ge=1)
    """Only this many of the latest events are used."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> SequenceModel:
        sequences = data.sequences.filter_events(data.sequences.is_positive)
        sequences = _shuffle_untimed_events(sequences.keep_latest_events(self.max_events), rng)
        recencies = _compute_recencies(sequences.timestamps)
        weights = get_event_weights(sequences) * recencies

        scores = compute_transition_scores(
            sequences, weights, data.is_visible, EMBEDDING_NEIGHBOUR_FACTOR * self.k
        )
        popularity = np.bincount(sequences.item_indices, weights, data.item_count)
        embeddings = embed_transitions(scores, popularity + POPULARITY_SMOOTHING, self.factors, rng)
        return SequenceModel(_keep_first_entries(scores, self.k), self.k, embeddings)


def _compute_recencies(timestamps: FloatArray) -> FloatArray:
    _, groups, group_sizes = np.unique(timestamps, return_inverse=True, return_counts=True)
    later_fractions = 1 - (group_sizes.cumsum() - group_sizes / 2) / max(1, len(timestamps))
    return np.asarray(0.5 ** (later_fractions / HALF_LIFE_FRACTION), np.float32)[groups]


def _shuffle_untimed_events(sequences: EventSequences, rng: Generator) -> EventSequences:
    """Events without a time are sorted by item id, which must not count as their order."""
    untimed_events = np.flatnonzero(sequences.timestamps == 0)
    keys = sequences.user_indices[untimed_events] + rng.random(len(untimed_events))
    order: IntArray = np.arange(len(sequences.timestamps))
    order[untimed_events] = untimed_events[keys.argsort()]
    return sequences.take(RowSelection(sequences.indptr, order))


def _keep_first_entries(matrix: CsrMatrix, count: int) -> CsrMatrix:
    starts = matrix.indptr[:-1]
    indptr, entries = select_ranges(starts, np.minimum(starts + count, matrix.indptr[1:]))
    return CsrMatrix(indptr, matrix.indices[entries], matrix.data[entries], matrix.column_count)
