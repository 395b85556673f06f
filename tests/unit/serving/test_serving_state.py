from dataclasses import replace

import numpy as np

from armlane.arms.popularity import StaticScoreModel
from armlane.data.events import ChangeBatch, Interaction
from armlane.data.snapshot import Snapshot
from armlane.errors import ErrorCode
from armlane.ranking.item_bandit import ItemBandit
from armlane.serving.requests import RecommendationRequest, RequestFilters
from armlane.serving.serving_state import ServingState
from tests.harness.plans import make_epoch, make_plan


class RaisingModel:
    def score(self, queries, rng):
        raise MemoryError


def make_clicks(item_ids, user_id="ada"):
    return [Interaction(user_id, item_id, "click", grade=1) for item_id in item_ids]


def make_state(clicks=(), models=None, epoch=None):
    """By default, all traffic goes to the arm mf, whose model has the version "v"."""
    return ServingState(
        epoch=epoch or make_epoch(models={"mf": "v"}),
        snapshot=Snapshot.empty().extend([clicks]),
        item_bandit=ItemBandit.empty(),
        models=models or {},
        rng=np.random.default_rng(0),
    )


def get_impression(state, user_id="eve", list_length=10, **fields):
    [result] = state.recommend([RecommendationRequest(user_id, list_length, **fields)], now=0)
    return result.impression


def test_changes_after_a_gap_are_ignored():
    state = make_state()

    state.apply_changes(ChangeBatch(1, 2, make_clicks("b")))

    assert state.log_sequence == 0
    assert get_impression(state).item_ids == []


def test_overlapping_changes_are_ignored():
    state = make_state()
    state.apply_changes(ChangeBatch(0, 1, make_clicks("a")))

    state.apply_changes(ChangeBatch(0, 2, make_clicks("ab")))

    assert state.log_sequence == 1
    assert get_impression(state).item_ids == ["a"]


def test_fallback_counts_a_user_once_for_each_item():
    state = make_state()

    state.apply_changes(ChangeBatch(0, 5, make_clicks("aaab") + make_clicks("b", user_id="bob")))

    assert get_impression(state).item_ids == ["b", "a"]


def test_model_that_raises_causes_a_fallback_for_its_arm():
    state = make_state(make_clicks("a"), models={"v": RaisingModel()})

    impression = get_impression(state)

    assert (impression.arm, impression.item_ids, impression.is_fallback) == ("mf", ["a"], True)


def test_backup_arm_that_raises_does_not_affect_the_assigned_arm():
    plan = make_plan(is_similar=True, models={"mf": "v", "ease": "w"})
    state = make_state(
        make_clicks("abc"),
        models={"v": StaticScoreModel(np.float32([0, 1, -np.inf])), "w": RaisingModel()},
        epoch=replace(make_epoch(), plans={"default": plan}),
    )

    impression = get_impression(state, list_length=2, anchor_item_id="a")

    sources = dict(zip(impression.item_ids, impression.get_sources(), strict=True))
    assert sources == {"b": "mf", "c": "fallback"}


def test_impression_records_the_source_of_each_position():
    state = make_state(make_clicks("ab"), models={"v": StaticScoreModel(np.float32([-np.inf, 1]))})

    impression = get_impression(state, filters=RequestFilters(candidates=["new", "a", "b"]))

    assert impression.item_ids == ["b", "a", "new"]
    assert impression.get_sources() == ["mf", "fallback", "unknown_candidate"]


def test_unknown_placement_fails_only_its_own_request():
    requests = [
        RecommendationRequest("eve", 1, placement="basket"),
        RecommendationRequest("eve", 1),
    ]

    error, result = make_state(make_clicks("a")).recommend(requests, now=0)

    assert error.code == ErrorCode.UNKNOWN_PLACEMENT
    assert result.impression.item_ids == ["a"]
