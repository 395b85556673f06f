import numpy as np
import pytest

from armlane.retrieval.candidates import ScoredCandidates

MISSING = -np.inf


def test_to_dense_scatters_scores_and_skips_padding():
    candidates = ScoredCandidates(np.float32([[5, 7], [9, MISSING]]), np.int32([[2, 0], [1, -1]]))
    assert candidates.to_dense(2, 3).tolist() == [[7, MISSING, 5], [MISSING, 9, MISSING]]


@pytest.mark.parametrize(
    "candidates",
    [
        ScoredCandidates(np.float32([[7, 5]])),
        ScoredCandidates(np.float32([[5, 7]]), np.int32([[1, 0]])),
    ],
)
def test_to_dense_repeats_a_shared_row_and_pads_newer_items(candidates):
    assert candidates.to_dense(2, 3).tolist() == [[7, 5, MISSING]] * 2


def test_to_dense_does_not_expose_the_array_of_a_model():
    model_scores = np.float32([1, 2])
    ScoredCandidates(model_scores[np.newaxis]).to_dense(1, 2)[:] = 0
    assert model_scores.tolist() == [1, 2]


@pytest.mark.parametrize(
    "candidates",
    [
        ScoredCandidates(np.float32([[7, MISSING, 5], [MISSING, MISSING, 9]])),
        ScoredCandidates(np.float32([[5, 7], [9, MISSING]]), np.int32([[2, 0], [2, -1]])),
        ScoredCandidates(np.float32([[5, 7], [9, MISSING]]), np.int32([[2, 0]])),
    ],
)
def test_to_csr_omits_missing_scores(candidates):
    assert candidates.to_csr(3).to_scipy().toarray().tolist() == [[7, 0, 5], [0, 0, 9]]
