import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from armlane.ranking.item_bandit import (
    MAX_CANDIDATES_PER_ANCHOR,
    MAX_IMPRESSIONS_PER_ANCHOR,
    CandidateCounts,
    ItemBandit,
)

CANDIDATES = np.arange(10)


def make_counts(anchor, candidates, impressions, clicks):
    return CandidateCounts(*np.broadcast_arrays(anchor, candidates, impressions, clicks))


def get_first_place_rate(bandit, anchor, candidate, rng):
    ratios = bandit.sample_click_ratios(np.full(300, anchor), np.tile(CANDIDATES, (300, 1)), rng)
    return np.mean(ratios.argmax(axis=1) == candidate)


def test_arm_order_holds_without_clicks(rng):
    assert get_first_place_rate(ItemBandit.empty(), anchor=3, candidate=0, rng=rng) > 0.8


def test_clicked_candidate_rises_only_beside_its_anchor(rng):
    clicks = np.where(CANDIDATES == 9, 40, 1)

    bandit = ItemBandit.empty().update(make_counts(3, CANDIDATES, 100, clicks))

    assert get_first_place_rate(bandit, anchor=3, candidate=9, rng=rng) > 0.95
    assert get_first_place_rate(bandit, anchor=4, candidate=0, rng=rng) > 0.8
    assert get_first_place_rate(bandit, anchor=-1, candidate=0, rng=rng) > 0.8


def test_recent_clicks_outweigh_a_long_history(rng):
    old_clicks = np.where(CANDIDATES == 9, 3e5, 1e4)
    bandit = ItemBandit.empty().update(make_counts(0, CANDIDATES, 1e6, old_clicks))

    for _ in range(3):
        bandit = bandit.update(make_counts(0, CANDIDATES, 1000, np.where(CANDIDATES == 5, 200, 10)))

    assert get_first_place_rate(bandit, anchor=0, candidate=5, rng=rng) > 0.9


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5), st.integers(0, 9)), min_size=1))
def test_updating_in_steps_equals_updating_once(rows):
    stepwise = ItemBandit.empty()
    for anchor, candidate, impressions in rows:
        stepwise = stepwise.update(make_counts([anchor], candidate, impressions, 1))

    at_once = ItemBandit.empty().update(make_counts(*np.array(rows).T, 1))

    assert stepwise.pair_keys.tolist() == at_once.pair_keys.tolist()
    assert stepwise.weighted_impressions.tolist() == at_once.weighted_impressions.tolist()
    assert stepwise.clicks.tolist() == at_once.clicks.tolist()


def test_state_is_bounded_and_keeps_the_clicked_candidates():
    anchors = np.repeat(np.arange(1000), 40)

    bandit = ItemBandit.empty()
    for update_index in range(6):
        candidates = np.tile(np.arange(40), 1000) + 40 * update_index
        bandit = bandit.update(make_counts(anchors, candidates, 300, 5 * (candidates == 7)))

    assert len(bandit.pair_keys) == 1 + 1000 * MAX_CANDIDATES_PER_ANCHOR
    assert bandit.weighted_impressions.sum() <= 1000 * MAX_IMPRESSIONS_PER_ANCHOR
    assert np.count_nonzero(bandit.clicks) == 1000
