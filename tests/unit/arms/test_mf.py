from dataclasses import replace

import numpy as np
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from armlane.arms.mf import MatrixFactorisation
from armlane.training.fitting import FitError
from tests.harness.arms import fit_algorithm, fit_and_score, make_new_user_queries
from tests.harness.data import make_clustered_data, make_query_batch, make_training_data


def make_anchor_queries(anchor_items, item_count):
    queries = make_new_user_queries([], len(anchor_items), item_count)
    return replace(queries, anchor_items=np.int32(anchor_items)).to_model_input()


def test_user_factors_match_those_of_the_implicit_library(rng):
    data = make_clustered_data()
    model = fit_algorithm("mf", data, factors=16, regularisation=10, confidence=3)
    with threadpool_limits(1, "blas"):
        reference = AlternatingLeastSquares(factors=16, regularization=10)
    reference.item_factors = model.item_factors
    confidences = csr_matrix(data.interactions.get_positive_matrix().to_scipy()) * 4
    expected_factors = reference.recalculate_user(0, confidences[0])

    scores = model.score(make_query_batch(data), rng)[0]

    assert scores == pytest.approx(model.item_factors @ expected_factors, abs=1e-3)


def test_factors_are_finite_with_more_factors_than_items(rng):
    data = make_training_data([(index, index) for index in range(10)], 10, 10)
    model = MatrixFactorisation(factors=15).fit(data, None, rng)
    assert np.isfinite(model.user_factors).all()
    assert np.isfinite(model.item_factors).all()


def test_factors_stay_finite_over_repeated_refits_on_little_data(rng):
    data = make_training_data([(0, 0), (1, 0), (1, 1)], user_count=2, item_count=2)
    model = None
    for _ in range(30):
        model = MatrixFactorisation().fit(data, model, rng)
    assert np.isfinite(model.user_factors).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflowing_confidence_fails_the_fit():
    with pytest.raises(FitError):
        fit_algorithm("mf", make_clustered_data(), confidence=1e300)


def test_zero_refit_sweeps_disables_the_warm_start():
    data = make_clustered_data()
    arm = MatrixFactorisation(refit_sweeps=0)
    previous = arm.fit(data, None, np.random.default_rng(0))
    refitted = arm.fit(data, previous, np.random.default_rng(0))
    np.testing.assert_array_equal(refitted.item_factors, previous.item_factors)


def test_similar_items_are_from_the_cluster_of_the_anchor():
    [scores] = fit_and_score("mf", make_clustered_data(), make_anchor_queries([45], 160))
    assert set(np.argsort(-scores)[:8]) <= set(range(40, 60))


def test_unknown_anchor_has_no_similar_items():
    scores = fit_and_score("mf", make_clustered_data(), make_anchor_queries([-1, 170], 200))
    assert np.isneginf(scores).all()
