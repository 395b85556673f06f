"""Content-based recommendation, by the TF-IDF vectors of item details."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from pydantic import Field
from scipy.sparse import csr_array

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.common.csr import CsrMatrix
from armlane.data.catalogue import ItemDetails
from armlane.data.id_index import IdIndex
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import ScoredCandidates
from armlane.retrieval.sparse_product import multiply_sparse

WORD_PATTERN = re.compile(r"\w\w+")
URI_PREFIXES = ("http://", "https://", "data:")
"""The address of a picture or a page does not describe its item."""
MIN_DOCUMENT_FREQUENCY = 2
"""A term of a single item links it to no other."""


@dataclass(frozen=True)
class TfidfModel(RetrievalModel):
    terms_by_item: CsrMatrix
    """Shape (items, terms)."""
    items_by_term: CsrMatrix
    """The transpose of `terms_by_item`."""

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        if not len(self.terms_by_item.data):
            return ScoredCandidates.allocate(query_count=1, candidate_count=0)
        hits = queries.interactions.get_positive_matrix(item_count=self.terms_by_item.row_count)
        term_scores = multiply_sparse(hits, self.terms_by_item)
        profiles = term_scores.to_csr(self.terms_by_item.column_count)
        return multiply_sparse(profiles, self.items_by_term)


class Content(Arm):
    """The items whose details resemble those of the user's hits. They need no interactions."""

    model_type = TfidfModel

    max_share: float = Field(0.5, gt=0, le=1)
    """A term is dropped if a larger fraction of the described items has it."""

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> TfidfModel:
        vocabulary = IdIndex()
        counts_by_pair = Counter(
            (item_index, vocabulary[term])
            for item_index, details in data.item_details.items()
            for term in _extract_terms(details)
        )
        item_indices, term_indices = np.array(list(counts_by_pair), np.int32).reshape(-1, 2).T
        term_frequencies = list(counts_by_pair.values())
        document_frequencies = np.bincount(term_indices)[term_indices]
        document_count = len(data.item_details)

        inverse_frequencies = np.log((1 + document_count) / document_frequencies)
        weights = (1 + np.log(term_frequencies)) * inverse_frequencies
        # Terms are dropped after normalisation, so that they still count towards an item's norm.
        weights /= np.sqrt(np.bincount(item_indices, weights**2))[item_indices]
        max_frequency = max(MIN_DOCUMENT_FREQUENCY, self.max_share * document_count)
        is_kept = document_frequencies >= MIN_DOCUMENT_FREQUENCY
        is_kept &= document_frequencies <= max_frequency

        coordinates = (item_indices[is_kept], term_indices[is_kept])
        shape = (data.item_count, len(vocabulary))
        terms_by_item = CsrMatrix.from_scipy(csr_array((weights[is_kept], coordinates), shape))
        return TfidfModel(terms_by_item=terms_by_item, items_by_term=terms_by_item.transpose())


def _extract_terms(details: ItemDetails) -> Iterator[str]:
    """Yield the title's words, each whole category, and each property's words under its name."""
    yield from _split_words(details["title"] or "")
    for category in details["categories"]:
        yield f"#{category}"
    for name, value in details["properties"].items():
        if not str(value).startswith(URI_PREFIXES):
            yield from (f"{name}:{word}" for word in _split_words(str(value)))


def _split_words(text: str) -> list[str]:
    return WORD_PATTERN.findall(text.casefold())
