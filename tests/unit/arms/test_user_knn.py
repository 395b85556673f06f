import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness.arms import fit_and_score
from tests.harness.data import ITEM_COUNT, USER_COUNT, make_training_data, training_data_sets


def compute_similarity(items, other_items, similarity):
    if similarity == "cosine":
        return len(items & other_items) / np.sqrt(len(items) * len(other_items))
    return len(items & other_items) / len(items | other_items)


@given(data=training_data_sets, similarity=st.sampled_from(["cosine", "jaccard"]))
def test_scores_sum_the_hits_of_other_users_by_similarity(data, similarity):
    hits = data.interactions.get_positive_matrix().to_scipy().toarray()
    items_by_user = [set(np.flatnonzero(row)) for row in hits]
    expected = np.zeros((USER_COUNT, ITEM_COUNT))
    for user, items in enumerate(items_by_user):
        for other_user, other_items in enumerate(items_by_user):
            if other_user != user and items & other_items:
                weight = compute_similarity(items, other_items, similarity)
                expected[user, list(other_items)] += weight

    scores = fit_and_score("user_knn", data, k=0, similarity=similarity)

    assert scores.clip(min=0) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("k", "expected_items"), [(1, [0, 1, 2]), (2, [0, 1, 2, 3])])
def test_only_the_nearest_k_users_contribute(k, expected_items):
    clicks = [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2), (2, 0), (2, 3)]
    scores = fit_and_score("user_knn", make_training_data(clicks, user_count=3, item_count=4), k=k)
    assert np.flatnonzero(np.isfinite(scores[0])).tolist() == expected_items
