import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from armlane.common.csr import CsrMatrix
from armlane.retrieval.sparse_product import multiply_sparse


@pytest.mark.parametrize(("density", "is_dense_result"), [(0.001, False), (0.2, True)])
def test_product_matches_scipy(density, is_dense_result, rng):
    left = random_array((30, 200), density=0.1, format="csr", rng=rng)
    right = random_array((200, 2000), density=density, format="csr", rng=rng)
    expected = (left @ right).toarray()
    expected[expected == 0] = -np.inf

    candidates = multiply_sparse(CsrMatrix.from_scipy(left), CsrMatrix.from_scipy(right))

    assert candidates.is_in_item_order == is_dense_result
    np.testing.assert_allclose(candidates.to_dense(30, 2000), expected, rtol=1e-5)


def test_item_is_listed_once_after_a_term_of_weight_zero():
    left = CsrMatrix(np.int32([0, 3]), np.int32([0, 1, 2]), np.float32([0, 2, 3]), column_count=3)
    right = csr_array(([1, 1, 1], ([0, 1, 2], [7, 7, 7])), shape=(3, 100))

    candidates = multiply_sparse(left, CsrMatrix.from_scipy(right))

    assert candidates.item_indices.tolist() == [[7, -1, -1, -1]]
    assert candidates.scores[0, 0] == 5
