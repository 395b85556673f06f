from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from armlane.arms.popularity import StaticScoreModel
from armlane.data.interactions import Signal
from armlane.data.query import QueryBatch, QueryFilter
from armlane.ranking.pipeline import QueryGroup, RankingPipeline
from armlane.ranking.rules import NewItemRule
from armlane.retrieval import list_builder
from armlane.retrieval.list_builder import NamedSource
from tests.harness.arms import fit_algorithm
from tests.harness.data import (
    ITEM_COUNT,
    USER_COUNT,
    get_entries,
    make_query_batch,
    make_training_data,
    training_data_sets,
)

MISSING = -np.inf


def make_pipeline(item_count, **stages):
    """The fallback prefers the highest item index."""
    fallback = NamedSource("fallback", make_model(range(item_count)))
    return RankingPipeline(fallback=fallback, rng=np.random.default_rng(0), **stages)


def hide_items(queries, hidden_items):
    hidden_mask = np.isin(np.arange(queries.interactions.item_count), list(hidden_items))
    return replace(queries, items=replace(queries.items, hidden_mask=hidden_mask))


def make_model(scores):
    return StaticScoreModel(np.array(scores, np.float32))


def make_new_user_queries(user_count, item_count):
    return make_query_batch(make_training_data([], user_count, item_count))


@given(
    data=training_data_sets,
    scores=st.lists(st.sampled_from([MISSING, -1, 0, 2, 5]), max_size=ITEM_COUNT),
    hidden_items=st.sets(st.integers(0, ITEM_COUNT - 1)),
    lengths=st.lists(st.integers(1, ITEM_COUNT + 2), min_size=USER_COUNT, max_size=USER_COUNT),
)
def test_lists_match_a_brute_force_ranking(data, scores, hidden_items, lengths):
    entries = get_entries(data.interactions)

    queries = hide_items(make_query_batch(data), hidden_items)
    batch = make_pipeline(ITEM_COUNT).rank_with_model(make_model(scores), queries, lengths)

    for user, (ranked, length) in enumerate(zip(batch, lengths, strict=True)):
        excluded = {
            pair[1]
            for pair, entry in entries.items()
            if pair[0] == user and entry.signal > Signal.VIEWED
        }
        eligible = set(range(ITEM_COUNT)) - excluded - hidden_items
        scored = [
            scores[item] for item in eligible if item < len(scores) and scores[item] > MISSING
        ]
        expected_scores = sorted(scored, reverse=True)[:length]
        expected_length = min(length, len(eligible))
        model_count = len(expected_scores)
        expected_runs = [("model", model_count), ("fallback", expected_length - model_count)]
        assert len(set(ranked.item_indices) & eligible) == len(ranked.scores) == expected_length
        assert ranked.scores == sorted(ranked.scores, reverse=True)
        assert [scores[item] for item in ranked.item_indices[:model_count]] == expected_scores
        assert ranked.is_fallback == (model_count < length)
        assert ranked.source_runs == [run for run in expected_runs if run[1]]


def test_user_who_has_seen_the_top_200_gets_a_full_list():
    queries = make_query_batch(make_training_data([(0, item) for item in range(100, 300)], 1, 300))

    [ranked] = make_pipeline(300).rank_with_model(make_model(range(300)), queries, 3)

    assert ranked.item_indices == [99, 98, 97]
    assert not ranked.is_fallback


def test_arm_without_a_model_uses_the_fallback():
    [ranked] = make_pipeline(5).rank(make_new_user_queries(1, 5), [QueryGroup(None, 1)], 2)

    assert ranked.item_indices == [4, 3]
    assert ranked.is_fallback


def test_backup_sources_come_before_the_fallback():
    backup = NamedSource("backup", make_model([MISSING, 1]))
    group = QueryGroup(NamedSource("arm", make_model([1])), 1)

    [ranked] = make_pipeline(5, backup_sources=[backup]).rank(
        make_new_user_queries(1, 5), [group], 4
    )

    assert ranked.item_indices == [0, 1, 4, 3]
    assert ranked.source_runs == [("arm", 1), ("backup", 1), ("fallback", 2)]


@pytest.mark.parametrize(
    ("length", "hidden_items", "expected_items", "expected_runs"),
    [
        (5, [], [6, 5, 4, 3, 7], [("model", 4), ("new_item", 1)]),
        (5, [7], [6, 5, 4, 3, 2], [("model", 5)]),
        (4, [], [6, 5, 4, 3], [("model", 4)]),
    ],
)
def test_visible_new_item_takes_the_last_position_of_a_long_list(
    length, hidden_items, expected_items, expected_runs
):
    rule = NewItemRule.from_masks([np.arange(8) == 7], list_fraction=1)
    pipeline = make_pipeline(8, rules=[rule])
    queries = hide_items(make_new_user_queries(1, 8), hidden_items)

    [ranked] = pipeline.rank_with_model(make_model(range(7)), queries, length)

    assert ranked.item_indices == expected_items
    assert ranked.source_runs == expected_runs


def test_reranker_chooses_among_the_extra_candidates():
    reranker = SimpleNamespace(
        extra_candidate_count=3, score=lambda _, candidates, rng: -1.0 * candidates.item_indices
    )
    pipeline = make_pipeline(10, reranker=reranker)

    [ranked] = pipeline.rank_with_model(make_model(range(10)), make_new_user_queries(1, 10), 2)

    assert ranked.item_indices == [5, 6]


def test_chunked_retrieval_gives_each_query_its_own_list(monkeypatch):
    monkeypatch.setattr(list_builder, "MAX_SCORES_PER_CHUNK", 25)
    monkeypatch.setattr(list_builder, "MIN_QUERIES_PER_CHUNK", 2)
    queries = make_query_batch(make_training_data([(user, user) for user in range(9)], 9, 10))

    batch = make_pipeline(10).rank_with_model(make_model(range(10)), queries, range(1, 10))

    assert [ranked.item_indices for ranked in batch] == [
        [item for item in range(9, -1, -1) if item != user][: user + 1] for user in range(9)
    ]


def test_best_items_are_found_wherever_the_scan_starts(rng):
    scores = rng.permutation(1000)

    batch = make_pipeline(1000).rank_with_model(
        make_model(scores), make_new_user_queries(200, 1000), 70
    )

    assert (batch.item_indices == np.argsort(-scores)[:70]).all()


def test_ties_are_broken_at_random_so_every_item_is_shown():
    batch = make_pipeline(100).rank_with_model(
        make_model(np.zeros(100)), make_new_user_queries(500, 100), 5
    )

    assert set(batch.item_indices.ravel()) == set(range(100))


@pytest.fixture(scope="module")
def long_tail_data():
    rng = np.random.default_rng(0)
    pairs = zip(rng.integers(3000, size=30_000), rng.zipf(1.15, 30_000) % 20_000, strict=True)
    return make_training_data(pairs, user_count=3000, item_count=20_000)


@pytest.mark.parametrize("algorithm", ["mf", "feedback_mf", "ease", "user_knn", "item_knn"])
@pytest.mark.parametrize("is_similar", [False, True])
def test_retrieval_gives_the_same_lists_as_scoring_every_item(
    algorithm, is_similar, long_tail_data, rng
):
    queries = replace(
        QueryBatch.from_training_data(long_tail_data, np.arange(40)),
        filters={index: QueryFilter(rng.random(20_000) < 0.002) for index in range(20)},
        anchor_items=np.arange(40, dtype=np.int32) ** 2 if is_similar else None,
    )
    model = fit_algorithm(algorithm, long_tail_data)
    pipeline = make_pipeline(20_000)

    retrieved = pipeline.rank_with_model(model, queries, 10)
    expected = pipeline.rank_with_model(SimpleNamespace(score=model.score), queries, 10)

    assert retrieved.scores == pytest.approx(expected.scores, rel=1e-4, abs=1e-9)
    assert (retrieved.is_fallback == expected.is_fallback).all()


@pytest.fixture(scope="module")
def random_lists():
    """Lists from 5,000 items. The first query allows only ten of them."""
    data = make_training_data([], user_count=2000, item_count=5000)
    queries = replace(make_query_batch(data), filters={0: QueryFilter(np.arange(5000) < 10)})
    return make_pipeline(5000).rank_with_model(fit_algorithm("random", data), queries, 10)


def test_random_arm_finds_the_few_items_that_a_filter_allows(random_lists):
    assert sorted(random_lists.item_indices[0]) == list(range(10))
    assert not random_lists.is_fallback.any()


def test_random_arm_samples_uniformly_without_replacement(random_lists):
    assert all(len(set(items)) == 10 for items in random_lists.item_indices)
    assert chisquare(np.bincount(random_lists.item_indices[1:].ravel() // 50)).pvalue > 0.001
