import numpy as np
import pytest

from armlane.training.ranking_metrics import RankingMetrics
from tests.harness.data import make_training_data

SECOND_DISCOUNT = 1 / np.log2(3)
THIRD_DISCOUNT = 1 / 2


def make_metrics(lists, held_out_clicks, training_clicks, item_count):
    return RankingMetrics(
        item_indices=np.array(lists),
        held_out=make_training_data(held_out_clicks, len(lists), item_count).interactions,
        training_interactions=make_training_data(training_clicks, 3, item_count).interactions,
    )


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("hit_count", 3),
        ("precision", (1 / 3 + 2 / 3) / 2),
        ("recall", (1 + 2 / 4) / 2),
        ("f1", (1 / 2 + 4 / 7) / 2),
        (
            "ndcg",
            (SECOND_DISCOUNT + (1 + SECOND_DISCOUNT) / (1 + SECOND_DISCOUNT + THIRD_DISCOUNT)) / 2,
        ),
        ("coverage", 4 / 8),
        ("novelty", (0 + 1 + 1 + 0 + 2) / 5),
        ("diversity", (1 - 2 * 3**-0.5 / 3 + 1) / 2),
    ],
)
def test_metric_matches_a_worked_example(metric, expected):
    metrics = make_metrics(
        lists=[[0, 1, 2], [0, 3, -1]],
        held_out_clicks=[(0, 1), (1, 0), (1, 3), (1, 4), (1, 7)],
        training_clicks=[(0, 0), (0, 1), (1, 0), (2, 0), (2, 2)],
        item_count=8,
    )
    assert getattr(metrics, metric) == pytest.approx(expected)


def test_padding_does_not_match_the_last_item_of_the_previous_user():
    metrics = make_metrics([[0], [-1]], [(0, 2), (1, 0)], training_clicks=[], item_count=3)
    assert metrics.hit_count == 0


def test_diversity_is_none_without_a_list_of_two_items():
    metrics = make_metrics([[0, -1]], [(0, 2)], training_clicks=[], item_count=3)
    assert metrics.diversity is None
