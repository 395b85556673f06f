from armlane.data.events import EventType
from armlane.lab.dataset import convert_to_events
from tests.harness.data import ImportedInteraction, make_dataset


def make_ratings(*rows, hit_threshold=4):
    """Each row is (user id, item id, timestamp, value)."""
    return make_dataset([ImportedInteraction(*row) for row in rows], hit_threshold)


def get_grades(dataset):
    return dataset.interactions.entries.grades.tolist()


def test_latest_rating_of_item_is_kept():
    dataset = make_ratings(("a", "x", 9, 2), ("a", "x", 1, 5))
    assert get_grades(dataset) == [-1]
    assert dataset.timestamps.tolist() == [9]


def test_highest_of_simultaneous_ratings_is_kept():
    assert get_grades(make_ratings(("a", "x", 1, 3), ("a", "x", 1, 5), ("a", "x", 1, 2))) == [2]


def test_users_and_items_are_indexed_in_id_order():
    dataset = make_ratings(("b", "y", 0, 5), ("a", "z", 0, 4), ("b", "x", 0, 3))
    assert dataset.user_ids == ["a", "b"]
    assert dataset.item_ids == ["x", "y", "z"]
    assert dataset.interactions.user_indices.tolist() == [0, 1, 1]
    assert dataset.interactions.item_indices.tolist() == [2, 0, 1]
    assert get_grades(dataset) == [1, 0, 2]


def test_rows_without_hit_threshold_are_clicks():
    dataset = make_ratings(("a", "x", 0, 0.1), hit_threshold=None)
    events = convert_to_events(dataset.interactions)
    assert events.event_types.tolist() == [EventType.CLICK]
    assert events.grades.tolist() == [1]


def test_one_row_without_timestamp_makes_dataset_untimed():
    assert make_ratings(("a", "x", 5, 4)).has_timestamps
    assert not make_ratings(("a", "x", 5, 4), ("a", "y", 0, 4)).has_timestamps


def test_training_sequences_follow_timestamps():
    data = make_ratings(("a", "x", 20, 4), ("a", "y", 10, 4)).to_training_data()
    assert data.sequences.item_indices.tolist() == [1, 0]
