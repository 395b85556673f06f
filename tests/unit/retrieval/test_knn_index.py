import numpy as np
import pytest
from scipy.sparse import random_array

from armlane.common.csr import CsrMatrix
from armlane.retrieval.knn_index import TILE_SIZE, KnnIndex

QUERY_COUNT = 12
NEIGHBOUR_COUNT = 20


def compute_similarities(matrix, similarity, shrinkage):
    """Return the similarity of each of the first rows to every other row, by brute force."""
    inner_products = (matrix[:QUERY_COUNT] @ matrix.T).toarray()
    squared_norms = matrix.power(2).sum(axis=1).clip(min=1e-9)
    if similarity == "cosine":
        denominators = np.sqrt(np.outer(squared_norms[:QUERY_COUNT], squared_norms))
    else:
        denominators = np.add.outer(squared_norms[:QUERY_COUNT], squared_norms) - inner_products
    similarities = inner_products / (denominators + shrinkage)
    np.fill_diagonal(similarities, 0)
    return similarities


@pytest.mark.parametrize(
    ("similarity", "shrinkage"), [("cosine", 0), ("cosine", 10), ("jaccard", 0)]
)
@pytest.mark.parametrize(
    ("shape", "density", "is_binary", "has_bitsets"),
    [
        pytest.param((2000, 3000), 0.002, True, False, id="sparse"),
        pytest.param((2000, 100), 0.2, True, True, id="dense_binary"),
        pytest.param((2000, 100), 0.2, False, False, id="dense_graded"),
        pytest.param((TILE_SIZE + 9000, 2000), 0.001, False, False, id="two_sparse_tiles"),
        pytest.param((TILE_SIZE + 9000, 10), 0.4, True, True, id="two_dense_tiles"),
    ],
)
def test_neighbours_match_brute_force(
    shape, density, is_binary, has_bitsets, similarity, shrinkage, rng
):
    matrix = random_array(shape, density=density, format="csr", rng=rng)
    matrix.data = np.ones_like(matrix.data) if is_binary else 1 + matrix.data
    expected = compute_similarities(matrix, similarity, shrinkage)
    index = KnnIndex.from_rows(CsrMatrix.from_scipy(matrix), similarity, shrinkage)
    queries = CsrMatrix.from_scipy(matrix[:QUERY_COUNT])

    neighbours = index.find_neighbours(queries, np.arange(QUERY_COUNT), NEIGHBOUR_COUNT)

    assert (len(index.bitsets) > 0) == has_bitsets
    found = neighbours.to_scipy().toarray()
    np.testing.assert_allclose(found[found > 0], expected[found > 0], rtol=1e-5)
    np.testing.assert_allclose(
        np.sort(neighbours.data.reshape(QUERY_COUNT, NEIGHBOUR_COUNT)),
        np.sort(expected)[:, -NEIGHBOUR_COUNT:],
        rtol=1e-5,
    )
