from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import random_array

from armlane.arms.recent_history import RecentHistory
from armlane.common.csr import CsrMatrix
from armlane.data.events import EventType
from armlane.data.query import QueryBatch
from tests.harness.arms import fit_algorithm
from tests.harness.data import (
    ITEM_COUNT,
    USER_COUNT,
    EventRow,
    make_training_data,
    training_data_sets,
)

HOUR = 3600


def make_walks(*walks):
    """Twenty users take each walk of (item, seconds after its start), at about the same time."""
    return [
        EventRow(user=20 * walk_index + user, item=item, timestamp=1e9 + user + seconds)
        for walk_index, walk in enumerate(walks)
        for user in range(20)
        for item, seconds in walk
    ]


def score_after(model, rows, rng):
    queries = QueryBatch.from_training_data(make_training_data(rows, 1, 6), np.arange(1))
    return model.score(queries, rng)[0]


def fit_walks(*walks, hidden_mask=(), **settings):
    data = make_training_data(make_walks(*walks), 20 * len(walks), 6)
    return fit_algorithm("sequence", replace(data, hidden_mask=np.bool(hidden_mask)), **settings)


def test_following_item_scores_above_the_preceding_one(rng):
    scores = score_after(fit_walks([(0, 0), (1, 60), (2, 120)]), [(0, 1)], rng)

    assert scores[2] > scores[0] > 0


def test_quick_transition_scores_above_a_slow_one(rng):
    model = fit_walks([(0, -60), (1, 0)], [(0, -200 * HOUR), (2, 0)])

    scores = score_after(model, [(0, 0)], rng)

    assert scores[1] > 1.5 * scores[2]


@pytest.mark.parametrize(("items", "expected_item"), [((0, 2), 3), ((2, 0), 1)])
def test_latest_event_of_the_user_weighs_most(items, expected_item, rng):
    model = fit_walks([(0, 0), (1, 60)], [(2, 0), (3, 60)])
    rows = [EventRow(0, item, timestamp=1e9 + step) for step, item in enumerate(items)]

    assert score_after(model, rows, rng).argmax() == expected_item


def test_purchase_weighs_more_than_a_later_view(rng):
    model = fit_walks([(0, 0), (1, 60)], [(2, 0), (3, 60)])
    rows = [
        EventRow(0, 0, EventType.PURCHASE, timestamp=1e9),
        EventRow(0, 2, EventType.VIEW, grade=0, timestamp=1e9 + 1),
    ]

    scores = score_after(model, rows, rng)

    assert scores[1] > scores[3] > 0


def test_hidden_item_takes_no_place_among_the_successors(rng):
    model = fit_walks([(0, 0), (1, 60), (2, 120)], hidden_mask=[False, True], k=1)

    assert np.flatnonzero(score_after(model, [(0, 0)], rng) > 0).tolist() == [2]


@given(training_data_sets, st.integers(0, 2**16))
def test_sum_of_rows_equals_the_dense_product(data, seed):
    matrix = random_array((ITEM_COUNT, ITEM_COUNT), density=0.4, rng=seed, format="csr")
    history = RecentHistory.from_sequences(data.sequences, ITEM_COUNT)
    expected = history.average_vectors(matrix.toarray().astype(np.float32))

    by_horizon = history.sum_rows(CsrMatrix.from_scipy(matrix), max_row_length=ITEM_COUNT)

    for horizon, candidates in enumerate(by_horizon):
        scores = candidates.to_dense(USER_COUNT, ITEM_COUNT).clip(min=0)
        assert scores == pytest.approx(expected[:, horizon], abs=1e-6)
