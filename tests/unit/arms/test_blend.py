from dataclasses import replace

import numpy as np
import pytest

from armlane.arms.blend import arm as blend_arm
from armlane.arms.blend import examples
from armlane.arms.blend.ranker import (
    Ranker,
    RankerInputs,
    RankerWeights,
    compute_gradients,
    train_ranker,
)
from armlane.data.query import QueryBatch
from tests.harness.arms import fit_algorithm, make_arm
from tests.harness.data import EventRow, make_training_data

ITEM_COUNT = 60
USER_COUNT = 150


def make_walks():
    """Each user walks eight steps along a ring of items."""
    rng = np.random.default_rng(0)
    return [
        EventRow(user, (start + step) % ITEM_COUNT, timestamp=1e9 + 100 * user + 30 * step)
        for user, start in enumerate(rng.integers(ITEM_COUNT, size=USER_COUNT))
        for step in range(8)
    ]


def make_inputs(rng, query_count):
    return RankerInputs(
        candidate_features=rng.normal(5, 2, (3, query_count, 8)).astype(np.float32),
        query_features=rng.choice(np.float32([0, 4]), (query_count, 2)),
        is_candidate=np.tile(np.arange(8) < 7, (query_count, 1)),
    )


def test_gradients_match_finite_differences(rng):
    inputs = make_inputs(rng, query_count=5)
    is_target = np.arange(8) == rng.integers(7, size=(5, 1))
    weights = RankerWeights(*(rng.normal(0, 0.3, shape) for shape in [(3, 3), (3, 4), (4, 3), 4]))
    with_bias = inputs._replace(query_features=np.c_[inputs.query_features, np.ones(5)])

    def compute_loss(weights):
        ranker = Ranker(weights, np.zeros(2), np.ones(2), np.array([[0, 0], [4, 4]]))
        return -np.log(ranker.predict(inputs)[is_target]).mean()

    for name, gradient in compute_gradients(weights, with_bias, is_target)._asdict().items():
        step = rng.normal(0, 1e-7, gradient.shape)
        moved = weights._replace(**{name: getattr(weights, name) + step})
        loss_change = compute_loss(moved) - compute_loss(weights)
        assert loss_change == pytest.approx((gradient * step).sum(), rel=1e-3)


def test_ranker_learns_that_the_query_decides_which_feature_counts(rng):
    def find_best(inputs):
        features = inputs.candidate_features[:, :, :7]
        return np.where(inputs.query_features[:, :1] > 0, features[0], features[1]).argmax(axis=1)

    inputs = make_inputs(rng, query_count=1500)
    is_target = np.arange(8) == find_best(inputs)[:, np.newaxis]

    ranker = train_ranker(inputs, is_target, np.zeros(3, np.float32), rng, max_step_count=250)

    new_inputs = make_inputs(rng, query_count=300)
    assert np.mean(ranker.predict(new_inputs).argmax(axis=1) == find_best(new_inputs)) > 0.8


def test_training_features_do_not_depend_on_later_events(monkeypatch):
    """The last events name other items. No query before them may notice."""
    monkeypatch.setattr(blend_arm, "MIN_EXAMPLE_COUNT", 0)
    monkeypatch.setattr(examples, "FOLD_COUNT", 2)
    rows = sorted(make_walks(), key=lambda row: row.timestamp)
    changed_rows = rows[:-48] + [row._replace(item=(row.item + 25) % 60) for row in rows[-48:]]
    members = [make_arm(name) for name in ("sequence", "buy_again", "ease", "item_knn", "mf")]

    original, changed = (
        blend_arm.collect_examples(
            make_training_data(each, USER_COUNT, ITEM_COUNT), members, np.random.default_rng(0)
        )
        for each in (rows, changed_rows)
    )

    is_equal = [
        all(map(np.array_equal, before.inputs, after.inputs, strict=True))
        for before, after in zip(original, changed, strict=True)
    ]
    changed_batch_count = 48 // examples.EVENTS_PER_BATCH
    assert len(is_equal) > 20
    assert all(is_equal[:-changed_batch_count])
    assert not any(is_equal[-changed_batch_count + 1 :])


@pytest.fixture(scope="module")
def walks():
    return make_training_data(make_walks(), USER_COUNT, ITEM_COUNT)


@pytest.fixture(scope="module")
def trained_model(walks):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(blend_arm, "MIN_EXAMPLE_COUNT", 100)
        return fit_algorithm("blend", walks, of=["random"])


def test_trained_ranker_predicts_the_next_step(walks, trained_model, rng):
    last_items = walks.sequences.item_indices[7::8]

    scores = trained_model.score(QueryBatch.from_training_data(walks, np.arange(USER_COUNT)), rng)

    assert np.mean(scores.argmax(axis=1) == (last_items + 1) % ITEM_COUNT) > 0.9


def test_member_that_adds_nothing_is_dropped(trained_model):
    assert trained_model.selected_members == []


def test_ranker_is_kept_until_the_history_has_grown(walks, trained_model, rng):
    model = make_arm("blend", of=["random"]).fit_with_members(walks, trained_model, rng, [])

    assert model.ranker is trained_model.ranker


def test_burst_on_a_new_item_leads_a_newcomers_list(trained_model, rng):
    data = make_training_data(make_walks(), USER_COUNT, ITEM_COUNT + 1)
    data.item_features.trends.add_events(np.full(60, ITEM_COUNT, np.int32), np.full(60, 2e9))

    scores = trained_model.score(QueryBatch.from_training_data(data, np.array([-1])), rng)

    assert scores.argmax() == ITEM_COUNT


def test_hidden_items_take_no_place_among_the_candidates(walks, trained_model, rng):
    queries = QueryBatch.from_training_data(walks, np.arange(5))
    hidden_items = replace(queries.items, hidden_mask=np.arange(ITEM_COUNT) < 50)

    candidates = trained_model.retrieve(replace(queries, items=hidden_items), rng, 1)

    assert set(candidates.item_indices.ravel()) - {-1} == set(range(50, ITEM_COUNT))
