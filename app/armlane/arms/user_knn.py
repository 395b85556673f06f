"""User-based collaborative filtering."""

from dataclasses import dataclass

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
class UserKnnModel(RetrievalModel):
    """Finds neighbours at request time, so fitting is a transpose and a new hit counts at once."""

    hits: CsrMatrix
    """Shape (users, items)."""
    user_index: KnnIndex
    neighbour_count: int
    is_graded: bool

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        query_hits = queries.interactions.get_positive_matrix(
            is_graded=self.is_graded, item_count=self.hits.column_count
        )
        similarities = self.user_index.find_neighbours(
            query_hits, own_rows=queries.user_indices, k=self.neighbour_count
        )
        return multiply_sparse(similarities, self.hits)


class UserKnn(Arm):
    """The hits of the most similar users, summed by similarity without normalisation."""

    model_type = UserKnnModel

    k: int = Field(50, ge=0, le=100_000)
    """The number of neighbours; 0 for all users."""
    similarity: Similarity = "cosine"
    graded: bool = False
    """Weight each hit by its grade. Jaccard then becomes the Tanimoto coefficient."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> UserKnnModel:
        hits = data.interactions.get_positive_matrix(is_graded=self.graded)
        return UserKnnModel(
            hits=hits,
            user_index=KnnIndex.from_rows(hits, self.similarity),
            neighbour_count=self.k,
            is_graded=self.graded,
        )
