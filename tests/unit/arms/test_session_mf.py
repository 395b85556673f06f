from dataclasses import replace

import numpy as np
import pytest

from tests.harness.arms import fit_algorithm, fit_and_score, make_new_user_queries
from tests.harness.data import EventRow, make_training_data

START_TIME = 1.8e9
DAY_SECONDS = 86_400


def test_similar_items_are_those_of_the_same_session():
    """Every user clicks all twelve items, four on each of three days."""
    clicks = [
        EventRow(user, item, timestamp=START_TIME + item // 4 * DAY_SECONDS + item * 60)
        for user in range(50)
        for item in range(12)
    ]
    data = make_training_data(clicks, user_count=50, item_count=12)
    queries = replace(make_new_user_queries([], 1, 12), anchor_items=np.int32([5]))

    [scores] = fit_and_score("session_mf", data, queries.to_model_input())

    assert set(np.argsort(-scores)[:4]) == {4, 5, 6, 7}


@pytest.mark.parametrize(("gap_minutes", "expected_hit_count"), [(30, 2), (31, 0)])
def test_only_sessions_with_two_hits_are_fitted(gap_minutes, expected_hit_count):
    clicks = [
        EventRow(user=0, item=0, timestamp=START_TIME),
        EventRow(user=0, item=1, timestamp=START_TIME + gap_minutes * 60),
        EventRow(user=1, item=0, timestamp=START_TIME),
    ]
    data = make_training_data(clicks, user_count=2, item_count=2)
    assert fit_algorithm("session_mf", data, session_minutes=30).hit_count == expected_hit_count
