import numpy as np
import pytest

from armlane.data.query import QueryFilter
from armlane.retrieval.candidates import FULL_DEPTH
from armlane.retrieval.embedding_index import EmbeddingIndex

ITEM_COUNT = 10_000
QUERY_COUNT = 5


@pytest.fixture
def item_vectors(rng):
    """Their norms have a long tail, as those of fitted factors do."""
    scales = 1 / rng.permutation(np.arange(1, ITEM_COUNT + 1))
    return np.float32(rng.standard_normal((ITEM_COUNT, 8)) * scales[:, np.newaxis])


@pytest.fixture
def query_vectors(rng):
    return rng.standard_normal((QUERY_COUNT, 8), np.float32)


@pytest.fixture
def index(item_vectors, query_vectors):
    return EmbeddingIndex.from_vectors(item_vectors, query_vectors)


def test_full_depth_scores_every_item(index, item_vectors, query_vectors):
    candidates = index.search(query_vectors, FULL_DEPTH)
    scores = candidates.to_dense(QUERY_COUNT, ITEM_COUNT)
    np.testing.assert_allclose(scores, query_vectors @ item_vectors.T, atol=1e-6)
    assert np.isneginf(candidates.upper_bounds).all()


def test_no_omitted_item_exceeds_the_upper_bound(index, item_vectors, query_vectors):
    candidates = index.search(query_vectors, 1)
    omitted_vectors = np.delete(item_vectors, candidates.item_indices[0], axis=0)
    assert len(omitted_vectors) > ITEM_COUNT / 2
    assert ((query_vectors @ omitted_vectors.T).max(axis=1) <= candidates.upper_bounds).all()


def test_typical_query_needs_no_retry(index, query_vectors):
    candidates = index.search(query_vectors, 1)
    assert (np.sort(candidates.scores)[:, -10] > candidates.upper_bounds).all()


def test_zero_vector_gets_no_candidates(index):
    candidates = index.search(np.zeros((1, 8), np.float32), 1)
    assert np.isneginf(candidates.scores).all()
    assert np.isneginf(candidates.upper_bounds).all()


def test_narrow_filters_score_exactly_the_allowed_items(index, item_vectors, query_vectors, rng):
    allowed_masks = rng.random((QUERY_COUNT, ITEM_COUNT)) < 0.01
    allowed_masks[0] = False
    expected = np.where(allowed_masks, query_vectors @ item_vectors.T, -np.inf)
    candidates = index.search(query_vectors, 1, [QueryFilter(mask) for mask in allowed_masks])
    np.testing.assert_allclose(candidates.to_dense(QUERY_COUNT, ITEM_COUNT), expected, atol=1e-6)
