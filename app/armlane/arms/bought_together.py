"""Association rules between pairs of items, learned from orders."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from pydantic import Field
from scipy.sparse import csr_array

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.common.array_types import IntArray, SparseMatrix
from armlane.common.csr import CsrMatrix
from armlane.data.events import EventType
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates
from armlane.retrieval.knn_index import KnnIndex
from armlane.retrieval.sparse_product import multiply_sparse

SHRINKAGE = 10.0
"""Added to denominators, so that one common order of two rare items is weak evidence."""
CONFIDENCE_EXPONENT = 3
"""Lets one strong rule outweigh the many weak ones that lead to a bestseller."""
STEP_DECAY = 0.8
"""The weight of an item relative to the next one that the user added."""


@dataclass(frozen=True)
class BoughtTogetherModel(RetrievalModel):
    associations: CsrMatrix
    """Shape (items, items)."""

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        item_count = self.associations.row_count
        events = queries.sequences
        events = events.filter_events(events.is_positive & (events.item_indices < item_count))
        ages = events.indptr[events.user_indices + 1] - np.arange(1, len(events.item_indices) + 1)
        weights = (STEP_DECAY**ages).astype(np.float32)
        history = CsrMatrix(events.indptr, events.item_indices, weights, item_count)
        return multiply_sparse(history, self.associations)


class BoughtTogether(Arm):
    """The items that are most often in the same order as the basket's or the user's items."""

    model_type = BoughtTogetherModel

    k: int = Field(100, ge=1, le=1000)
    """The number of neighbours that each item keeps."""
    max_order_size: int = Field(100, ge=2)
    """Larger orders are ignored: they relate unrelated items, at a quadratic cost."""

    def fit(
        self, data: TrainingData, previous: Model | None, rng: Generator
    ) -> BoughtTogetherModel:
        orders = _build_order_matrix(data)
        orders = orders[np.diff(orders.indptr) <= self.max_order_size]
        orders_by_item = CsrMatrix.from_scipy(orders).transpose()
        orders.data *= data.is_visible[orders.indices]
        orders.eliminate_zeros()
        index = KnnIndex.from_rows(CsrMatrix.from_scipy(orders).transpose(), "cosine", SHRINKAGE)
        cosines = index.find_neighbours(orders_by_item, np.arange(data.item_count), self.k)
        return BoughtTogetherModel(
            _convert_to_associations(cosines, np.diff(orders_by_item.indptr))
        )


def _convert_to_associations(cosines: CsrMatrix, order_counts: IntArray) -> CsrMatrix:
    """A rule's confidence is the fraction of its row's orders that also hold its column."""
    row_counts = order_counts.repeat(np.diff(cosines.indptr)).astype(float)
    common_counts = cosines.data * (np.sqrt(row_counts * order_counts[cosines.indices]) + SHRINKAGE)
    confidences = common_counts / (row_counts + SHRINKAGE)
    return cosines._replace(data=(confidences**CONFIDENCE_EXPONENT).astype(np.float32))


def _build_order_matrix(data: TrainingData) -> SparseMatrix:
    """Return a binary matrix of shape (orders, items). An order has one user and one timestamp."""
    is_purchase = data.sequences.event_types == EventType.PURCHASE.value
    purchases = data.sequences.filter_events(is_purchase & (data.sequences.timestamps != 0))
    has_new_user = np.diff(purchases.user_indices, prepend=-1) != 0
    has_new_time = np.diff(purchases.timestamps, prepend=0) != 0
    line_count = len(purchases.item_indices)
    indptr = np.append(np.flatnonzero(has_new_user | has_new_time), line_count)
    orders = csr_array(
        (np.ones(line_count, np.float32), purchases.item_indices, indptr),
        shape=(len(indptr) - 1, data.item_count),
    )
    orders.sum_duplicates()
    orders.data[:] = 1
    return orders
