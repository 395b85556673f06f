import numpy as np
import pytest

from armlane.arms.base import bind_members
from armlane.arms.ensemble import Ensemble, EnsembleModel
from armlane.arms.popularity import StaticScoreModel
from tests.harness.arms import make_new_user_queries

MISSING = -np.inf


def score_ensemble(member_scores, weights, *, is_rank_fusion=False, clicked_items=()):
    """Return the scores of one user, in a catalogue of four items."""
    members = [StaticScoreModel(np.float32(scores)) for scores in member_scores]
    model = bind_members(EnsembleModel(weights, is_rank_fusion), members)
    queries = make_new_user_queries([(0, item) for item in clicked_items], 1, 4)
    return model.score(queries, np.random.default_rng(0))[0]


@pytest.mark.parametrize(
    ("is_rank_fusion", "expected"),
    [
        (False, [1, 0.5 + 2, 0, MISSING]),
        (True, [1 / 61, 1 / 62 + 2 / 61, 1 / 63 + 2 / 62, MISSING]),
    ],
)
def test_scores_are_fused_without_the_excluded_items(is_rank_fusion, expected):
    member_scores = [[30, 20, 10, 99], [MISSING, 2, 1, 99]]
    scores = score_ensemble(member_scores, [1, 2], is_rank_fusion=is_rank_fusion, clicked_items=[3])
    assert scores == pytest.approx(expected)


def test_members_can_cover_different_item_counts():
    assert score_ensemble([[1, 2], [30, 20, 10]], [1, 1]) == pytest.approx([1, 1.5, 0, MISSING])


def test_equal_scores_get_the_full_weight_of_their_member():
    assert score_ensemble([[7, 7, 7, 7], []], [2, 1]) == pytest.approx([2, 2, 2, 2])


def test_weight_count_must_match_member_count():
    with pytest.raises(ValueError, match="one for each of the 2 members"):
        Ensemble(of=["mf", "ease"], weights=[1])
