"""EASE: Steck, "Embarrassingly shallow autoencoders for sparse data", WWW 2019."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from scipy.linalg import inv

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.common.array_types import FloatArray, IntArray
from armlane.common.csr import CsrMatrix
from armlane.common.jit import FloatMatrix, Int16Matrix, IntVector, Out, jit
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import MISSING_SCORE, ScoredCandidates
from armlane.retrieval.sparse_product import multiply_sparse


@dataclass(frozen=True)
class EaseModel(RetrievalModel):
    item_by_row: IntArray
    """The items that the model covers."""
    row_by_item: IntArray
    """-1 for an item that is not covered."""
    quantised_weights: NDArray[np.int16]
    """Shape (rows, rows). A request is bound by reading these, and 16 bits halve that cost."""
    quantisation_step: float

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        hits = queries.interactions.get_positive_matrix(item_count=len(self.row_by_item))
        hit_rows = self.row_by_item[hits.indices]
        scores = np.empty((len(queries), len(self.item_by_row)), np.float32)
        _sum_rows(hits.indptr, hit_rows, self.quantised_weights, self.quantisation_step, scores)
        return ScoredCandidates(scores, self.item_by_row[np.newaxis])


class Ease(Arm):
    """Predicts each item from all the others, by ridge regression."""

    model_type = EaseModel

    regularisation: float = Field(100.0, gt=0)
    max_items: int = Field(1500, ge=1, le=20_000)
    """The most popular visible items are covered. Memory is quadratic in this, and time cubic."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> EaseModel:
        positives = data.interactions.get_positive_matrix()
        user_counts = np.bincount(positives.indices, minlength=data.item_count)
        item_by_row = self._select_items(user_counts * data.is_visible)
        row_by_item = np.full(data.item_count, -1, np.int32)
        row_by_item[item_by_row] = np.arange(len(item_by_row))

        is_covered = row_by_item[data.interactions.item_indices] >= 0
        hits = data.interactions.filter_entries(is_covered).get_positive_matrix()
        hits = hits._replace(indices=row_by_item[hits.indices], column_count=len(item_by_row))
        weights = self._compute_weights(hits)

        quantisation_step = float(np.abs(weights).max(initial=1e-9)) / np.iinfo(np.int16).max
        return EaseModel(
            item_by_row=item_by_row,
            row_by_item=row_by_item,
            quantised_weights=(weights / quantisation_step).round().astype(np.int16),
            quantisation_step=quantisation_step,
        )

    def _select_items(self, user_counts: IntArray) -> IntArray:
        """Return the most popular of the items that have a user, in ascending order of index."""
        selected_count = min(self.max_items, int(np.count_nonzero(user_counts)))
        most_popular = np.argsort(-user_counts, kind="stable")[:selected_count]
        return np.sort(most_popular).astype(np.int32)

    def _compute_weights(self, hits: CsrMatrix) -> FloatArray:
        """Return the item-to-item weights, by equation 8 of the paper."""
        item_count = hits.column_count
        gram = multiply_sparse(hits.transpose(), hits).to_dense(item_count, item_count).clip(min=0)
        gram[np.diag_indices_from(gram)] += self.regularisation
        precision = inv(gram)
        weights = np.ascontiguousarray(precision / -precision.diagonal())
        np.fill_diagonal(weights, 0)
        return weights


@jit
def _sum_rows(
    indptr: IntVector,
    hit_rows: IntVector,
    quantised_weights: Int16Matrix,
    quantisation_step: float,
    scores: Out[FloatMatrix],
) -> None:
    """Score each query by the weights of its `hit_rows`, in which -1 is an uncovered item."""
    sums = np.empty(scores.shape[1], np.int32)
    step = np.float32(quantisation_step)
    for query in range(len(scores)):
        sums[:] = 0
        has_covered_hit = False
        for row in hit_rows[indptr[query] : indptr[query + 1]]:
            if row >= 0:
                has_covered_hit = True
                row_weights = quantised_weights[row]
                for column in range(len(sums)):
                    sums[column] += row_weights[column]
        for column in range(len(sums)):
            scores[query, column] = sums[column] * step if has_covered_hit else MISSING_SCORE
