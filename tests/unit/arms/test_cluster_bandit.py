import numpy as np
import pytest

from tests.harness.arms import fit_and_score, make_new_user_queries
from tests.harness.data import EventRow, make_clustered_pairs, make_training_data

NEW_ITEM = 160


@pytest.mark.parametrize("cluster_count", [12, 20])
def test_each_cluster_has_its_own_hit_rates(cluster_count):
    """The new item is shown to two groups of users, and only the first group clicks it."""
    impressions = [(user, NEW_ITEM) for user in range(240) if user % 8 < 2]
    clicks = [EventRow(user, NEW_ITEM, is_attributed=True) for user in range(0, 240, 8)]
    data = make_training_data([*make_clustered_pairs(), *clicks], 240, 161, impressions)
    queries = make_new_user_queries([(0, 1), (0, 2), (0, 3), (1, 21), (1, 22), (1, 23)], 2, 161)

    scores = fit_and_score(
        "cluster_bandit", data, queries, clusters=cluster_count, source="popularity", prior_weight=5
    )

    assert scores[0, NEW_ITEM] > 0.5
    assert scores[1, NEW_ITEM] < 0.2


def test_unexplored_item_is_ranked_first_at_the_exploration_rate():
    data = make_training_data(make_clustered_pairs(), user_count=240, item_count=161)
    top_items = fit_and_score("cluster_bandit", data, exploration=0.2).argmax(axis=1)
    assert np.mean(top_items == NEW_ITEM) == pytest.approx(0.2, abs=0.08)
