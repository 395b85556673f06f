import numpy as np

from armlane.arms.random import RandomModel
from tests.harness.arms import make_new_user_queries


def test_large_catalogue_is_sampled_without_duplicates(rng):
    queries = make_new_user_queries([], user_count=20, item_count=5000)
    candidates = RandomModel(5000).retrieve(queries, rng, 1)
    for items, scores in zip(candidates.item_indices, candidates.scores, strict=True):
        scored_items = items[np.isfinite(scores)]
        assert 200 < len(scored_items) == len(set(scored_items)) < 5000
