import pytest

from armlane.data.events import EventType
from tests.harness.arms import fit_and_score
from tests.harness.data import EventRow, make_training_data


@pytest.fixture
def ratings():
    """Item 0 has one top rating, and items 1 and 2 have fifty ratings each."""
    events = [EventRow(0, 0, EventType.RATING, grade=2)]
    events += [EventRow(user, 1, EventType.RATING, grade=1.5) for user in range(50)]
    events += [EventRow(user, 2, EventType.RATING, grade=-2) for user in range(50)]
    return make_training_data(events, user_count=50, item_count=3)


def test_undamped_score_is_the_mean_grade(ratings):
    assert fit_and_score("average_rating", ratings, damping=0)[0].tolist() == [2, 1.5, -2]


def test_damping_keeps_one_top_rating_from_ranking_first(ratings):
    assert fit_and_score("average_rating", ratings)[0].argmax() == 1


def test_score_without_ratings_is_the_hit_rate():
    impressions = [(user, 0) for user in range(4)]
    data = make_training_data([(0, 0), (0, 1)], user_count=4, item_count=2, impressions=impressions)
    assert fit_and_score("average_rating", data, damping=0)[0].tolist() == [0.25, 1]
