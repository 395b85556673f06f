"""The contract that every arm must meet."""

import numpy as np
import pytest
from hypothesis import given, settings

from armlane.arms.base import as_candidate_source
from armlane.training.fitting import fit_specs
from tests.harness.arms import OFFLINE_ALGORITHMS, fit_and_score, make_new_user_queries, make_spec
from tests.harness.data import (
    ITEM_COUNT,
    USER_COUNT,
    make_clustered_data,
    make_clustered_pairs,
    make_query_batch,
    make_training_data,
    training_data_sets,
)

LIVE_ALGORITHMS = ["trending", "blend", "buy_again"]
PERSONALISED_ALGORITHMS = [
    "sequence",
    "blend",
    "user_knn",
    "item_knn",
    "mf",
    "ease",
    "feedback_mf",
    "cluster_bandit",
    "ensemble",
    "session_mf",
]

SPECS = [
    *(make_spec(algorithm) for algorithm in OFFLINE_ALGORITHMS),
    make_spec("remote", url="http://127.0.0.1/top"),
]

each_spec = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.algorithm)


def fit(spec, data, previous_models=None):
    return fit_specs([spec], data, previous_models or {}, np.random.default_rng(0))[spec]


def score(model, queries):
    return model.score(queries, np.random.default_rng(0))


@each_spec
@settings(max_examples=30)
@given(data=training_data_sets)
def test_scores_are_a_float32_matrix_without_nan(spec, data):
    scores = score(fit(spec, data), make_query_batch(data))
    assert scores.shape == (USER_COUNT, ITEM_COUNT)
    assert scores.dtype == np.float32
    assert (scores < np.inf).all()


@each_spec
def test_model_has_the_declared_type(spec):
    assert type(fit(spec, make_clustered_data())) is spec.arm_type.model_type


@each_spec
def test_same_seed_gives_same_scores(spec):
    data = make_clustered_data()
    queries = make_query_batch(data)
    np.testing.assert_array_equal(score(fit(spec, data), queries), score(fit(spec, data), queries))


@each_spec
def test_modifying_scores_does_not_affect_the_model(spec):
    model = fit(spec, make_clustered_data())
    queries = make_new_user_queries([(0, 3)], user_count=1, item_count=160)
    expected = score(model, queries).copy()
    score(model, queries)[:] = 123
    np.testing.assert_array_equal(score(model, queries), expected)


@each_spec
def test_items_newer_than_the_model_have_missing_scores_unless_the_arm_is_live(spec):
    queries = make_new_user_queries([(0, 3), (0, 170), (1, 171)], user_count=3, item_count=200)
    scores = score(fit(spec, make_clustered_data()), queries)
    assert scores.shape == (3, 200)
    assert (scores < np.inf).all()
    assert np.isneginf(scores[:, 160:]).all() == (spec.algorithm not in LIVE_ALGORITHMS)


@each_spec
def test_candidates_have_the_layout_that_the_kernels_require(spec, rng):
    source = as_candidate_source(fit(spec, make_clustered_data()))
    queries = make_new_user_queries([(0, 3), (1, 170)], user_count=3, item_count=200)

    candidates = source.retrieve(queries, rng, 1)

    assert [array.dtype for array in candidates] == [np.float32, np.int32, np.float32]
    assert all(array.flags.c_contiguous and len(array) in (1, 3) for array in candidates)
    assert candidates.item_indices.shape[1] in (0, candidates.scores.shape[1])
    assert candidates.item_indices.max(initial=0) < 200


@each_spec
def test_refit_accepts_new_users_and_items(spec, rng):
    previous_models = fit_specs([spec], make_clustered_data(), {}, rng)
    data = make_training_data([*make_clustered_pairs(), (250, 170)], user_count=251, item_count=171)
    scores = score(fit(spec, data, previous_models), make_query_batch(data))
    assert scores.shape == (251, 171)
    assert (scores < np.inf).all()


@each_spec
def test_refit_does_not_modify_the_previous_model(spec, rng):
    data = make_clustered_data()
    previous_models = fit_specs([spec], data, {}, rng)
    expected = score(previous_models[spec], make_query_batch(data))
    fit(spec, data, previous_models)
    np.testing.assert_array_equal(score(previous_models[spec], make_query_batch(data)), expected)


@pytest.mark.parametrize("algorithm", PERSONALISED_ALGORITHMS)
def test_personalised_arm_follows_the_first_clicks_of_a_new_user(algorithm):
    queries = make_new_user_queries([(0, 41), (0, 42)], user_count=1, item_count=160)
    [scores] = fit_and_score(algorithm, make_clustered_data(), queries)
    assert set(np.argsort(-scores)[:8]) <= set(range(40, 60))
