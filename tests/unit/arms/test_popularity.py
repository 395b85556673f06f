from armlane.data.events import EventType
from tests.harness.arms import fit_and_score
from tests.harness.data import EventRow, make_training_data


def test_score_counts_hits_and_not_misses():
    events = [
        EventRow(user=0, item=0, event_type=EventType.RATING, grade=2),
        EventRow(user=1, item=0),
        EventRow(user=0, item=1, event_type=EventType.DISMISS, grade=0),
    ]
    data = make_training_data(events, user_count=2, item_count=2)
    assert fit_and_score("popularity", data)[0].tolist() == [2, 0]
