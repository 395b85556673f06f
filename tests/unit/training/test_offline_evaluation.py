import numpy as np
import pytest

from armlane.arms.popularity import StaticScoreModel
from armlane.data.events import EventType
from armlane.training.fitting import FitError, create_epoch_rng
from armlane.training.offline_evaluation import EvaluationConfig, EvaluationSplit
from tests.harness.arms import make_spec
from tests.harness.data import (
    EventRow,
    get_entries,
    make_clustered_data,
    make_clustered_pairs,
    make_training_data,
)


def count_hits(spec, data, *, is_similar=False, rng=None):
    config = EvaluationConfig(fallback_kind="popularity", list_length=10, is_similar=is_similar)
    return config.count_held_out_hits(spec, data, rng or create_epoch_rng(seed=0, epoch=1))


@pytest.fixture
def split(rng):
    """Items 2 and 3 are held out. User 1 has no held-out hit, and user 2 has no other."""
    dismissal = EventRow(user=1, item=2, event_type=EventType.DISMISS, grade=0)
    data = make_training_data([(0, 1), (0, 2), (1, 0), dismissal, (2, 3)], 3, 4)
    return EvaluationSplit.from_mask(data, data.interactions.item_indices >= 2, rng)


def test_training_data_lacks_the_held_out_entries(split):
    assert set(get_entries(split.training_data.interactions)) == {(0, 1), (1, 0)}


def test_queries_are_the_users_with_a_held_out_hit(split):
    users = split.queries.user_indices
    assert {(users[query], item) for query, item in get_entries(split.held_out)} == {(0, 2), (2, 3)}


def test_queries_are_limited_to_the_maximum_user_count(rng):
    data = make_clustered_data()
    split = EvaluationSplit.from_mask(data, data.interactions.is_hit, rng, max_user_count=7)
    assert len(split.queries) == 7


def test_anchor_is_a_training_hit_of_the_user(split, rng):
    queries = split.with_random_anchors(rng).queries
    assert dict(zip(queries.user_indices, queries.anchor_items, strict=True)) == {0: 1, 2: -1}


def test_evaluation_excludes_training_items_from_the_lists(split, rng):
    """User 0 gets item 2, which is a hit. User 2 gets item 1, which is not."""
    model = StaticScoreModel(np.float32([0, 3, 2, 1]))
    assert split.evaluate_model(model, "popularity", 1, rng).hit_count == 1


@pytest.mark.parametrize("is_similar", [False, True])
@pytest.mark.parametrize("algorithm", ["item_knn", "ensemble"])
def test_personalised_arm_beats_popularity_on_clustered_data(algorithm, is_similar):
    data = make_clustered_data()
    baseline_hit_count = count_hits(make_spec("popularity"), data, is_similar=is_similar)
    assert count_hits(make_spec(algorithm), data, is_similar=is_similar) > 3 * baseline_hit_count


def test_hit_count_is_independent_of_user_numbering():
    renumbered_pairs = [(299 - user, item) for user, item in make_clustered_pairs()]
    renumbered_data = make_training_data(renumbered_pairs, user_count=310, item_count=160)
    spec = make_spec("mf")
    assert count_hits(spec, renumbered_data) == count_hits(spec, make_clustered_data())


def test_hit_count_is_independent_of_earlier_draws():
    used_rng = create_epoch_rng(seed=0, epoch=1)
    used_rng.random(100)
    spec = make_spec("random")
    data = make_clustered_data()
    assert count_hits(spec, data, rng=used_rng) == count_hits(spec, data)


def test_remote_arm_has_no_hits():
    assert count_hits(make_spec("remote", url="http://127.0.0.1/top"), make_clustered_data()) == 0


def test_data_without_interactions_has_no_hits():
    assert count_hits(make_spec("popularity"), make_training_data([], 2, 3)) == 0


def test_exception_in_scoring_is_a_fit_error(monkeypatch):
    monkeypatch.setattr(StaticScoreModel, "retrieve", lambda *arguments: 1 / 0)
    with pytest.raises(FitError, match="ZeroDivisionError"):
        count_hits(make_spec("popularity"), make_clustered_data())


def test_history_with_times_is_split_by_time():
    """Item 1 appears only in the latest fifth, so no arm that trains on the past can find it."""
    rows = [EventRow(user, int(user >= 80), timestamp=1e9 + 3600 * user) for user in range(100)]
    config = EvaluationConfig(fallback_kind="popularity", list_length=1)

    def count_hits(rows):
        data = make_training_data(rows, user_count=100, item_count=2)
        return config.count_held_out_hits(make_spec("popularity"), data, np.random.default_rng(0))

    assert count_hits(rows) == 0
    assert count_hits([row._replace(timestamp=0) for row in rows]) > 10
