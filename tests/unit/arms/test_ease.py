import numpy as np
import pytest

from tests.harness.arms import fit_and_score
from tests.harness.data import make_clustered_data, make_training_data


def test_item_score_is_a_ridge_regression_on_the_other_items():
    data = make_clustered_data()
    hits = data.interactions.get_positive_matrix().to_scipy().toarray().astype(float)
    features = hits[:, 1:]
    weights = np.linalg.solve(features.T @ features + 100 * np.eye(159), features.T @ hits[:, 0])

    scores = fit_and_score("ease", data, regularisation=100)

    assert scores[:, 0] == pytest.approx(features @ weights, abs=1e-5)


def test_only_the_most_popular_items_are_covered():
    data = make_training_data([(0, 0), (0, 2), (1, 0), (1, 2), (2, 1)], user_count=3, item_count=3)
    has_score = np.isfinite(fit_and_score("ease", data, max_items=2))
    assert has_score.tolist() == [[True, False, True], [True, False, True], [False] * 3]
