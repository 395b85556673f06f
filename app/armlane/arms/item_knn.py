"""Item-based collaborative filtering."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from pydantic import Field

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.common.csr import CsrMatrix
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates
from armlane.retrieval.knn_index import KnnIndex, Similarity
from armlane.retrieval.sparse_product import multiply_sparse


@dataclass(frozen=True)
class ItemKnnModel(RetrievalModel):
    similarities: CsrMatrix
    """Shape (items, items). A row holds the item's nearest neighbours."""

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        hits = queries.interactions.get_positive_matrix(item_count=self.similarities.row_count)
        return multiply_sparse(hits, self.similarities)


class ItemKnn(Arm):
    """The items that were hit by the same users as the user's own hits."""

    model_type = ItemKnnModel

    k: int = Field(100, ge=1, le=1000)
    """The number of neighbours that each item keeps."""
    similarity: Similarity = "cosine"
    shrinkage: float = Field(10.0, ge=0)
    """Added to the denominator, so that two rare items with one common user are not identical."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> ItemKnnModel:
        users_by_item = data.interactions.get_positive_matrix().transpose()
        interactions = data.interactions
        visible_interactions = interactions.filter_entries(
            data.is_visible[interactions.item_indices]
        )
        users_by_visible_item = visible_interactions.get_positive_matrix().transpose()
        item_index = KnnIndex.from_rows(users_by_visible_item, self.similarity, self.shrinkage)
        similarities = item_index.find_neighbours(
            users_by_item, own_rows=np.arange(data.item_count), k=self.k
        )
        return ItemKnnModel(similarities)
