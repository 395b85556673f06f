import numpy as np
import pytest
from hypothesis import given

from tests.harness.arms import fit_and_score
from tests.harness.data import training_data_sets


@given(data=training_data_sets)
def test_scores_sum_the_shrunk_cosines_with_the_users_hits(data):
    hits = data.interactions.get_positive_matrix().to_scipy().toarray()
    cooccurrences = hits.T @ hits
    norms = np.sqrt(cooccurrences.diagonal())
    similarities = cooccurrences / (np.outer(norms, norms) + 10)
    np.fill_diagonal(similarities, 0)

    scores = fit_and_score("item_knn", data, shrinkage=10)

    assert scores.clip(min=0) == pytest.approx(hits @ similarities, rel=1e-5)
