from dataclasses import replace

import numpy as np
import pytest

from armlane.arms.remote import Remote, RemoteModel
from armlane.data.query import QueryFilter
from tests.harness.arms import make_new_user_queries


def test_scores_follow_the_order_of_the_reply(rng):
    query_filter = QueryFilter(allowed_mask=np.ones(3, bool), remote_items=np.int32([2, 0]))
    queries = replace(make_new_user_queries([], 2, 3), filters={1: query_filter})
    assert RemoteModel().score(queries, rng).tolist() == [[-np.inf] * 3, [0.5, -np.inf, 1]]


def test_url_with_credentials_is_rejected():
    with pytest.raises(ValueError, match="cannot hold a password"):
        Remote(url="http://ada:sesame@127.0.0.1")
