import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from armlane.data.events import EventType
from armlane.data.interactions import SERVED_FLAG, InteractionMatrix, Signal
from tests.harness.data import (
    ITEM_COUNT,
    USER_COUNT,
    Entry,
    EventRow,
    event_row_lists,
    get_entries,
    make_event_columns,
    make_training_data,
    training_data_sets,
)

EXPECTED_SIGNALS = {
    EventType.CLICK: Signal.CLICKED,
    EventType.PURCHASE: Signal.CLICKED,
    EventType.RATING: Signal.RATED,
    EventType.DISMISS: Signal.DISMISSED,
    EventType.VIEW: Signal.VIEWED,
    EventType.ADD_TO_CART: Signal.CLICKED,
    EventType.REFUND: Signal.CLICKED,
}


def compute_expected_entry(rows):
    flags = SERVED_FLAG * any(row.is_attributed for row in rows)
    flags += sum({2**row.event_type for row in rows})
    winner = sorted(rows, key=lambda row: (EXPECTED_SIGNALS[row.event_type], row.timestamp))[-1]
    return Entry(winner.grade, EXPECTED_SIGNALS[winner.event_type], flags, winner.timestamp)


@given(event_row_lists, st.integers(0, 20))
def test_pair_keeps_highest_signal_then_latest_timestamp_then_last_arrival(rows, split_index):
    expected = {
        pair: compute_expected_entry([row for row in rows if (row.user, row.item) == pair])
        for pair in {(row.user, row.item) for row in rows}
    }

    matrix = InteractionMatrix.empty()
    for batch in (rows[:split_index], rows[split_index:]):
        matrix = matrix.add_events(make_event_columns(batch), USER_COUNT, ITEM_COUNT)

    assert get_entries(matrix) == expected


@given(training_data_sets, st.lists(st.integers(-1, USER_COUNT - 1), min_size=1))
def test_selected_users_keep_their_entries(data, user_indices):
    expected = {
        (new_index, item): entry
        for new_index, selected_user in enumerate(user_indices)
        for (user, item), entry in get_entries(data.interactions).items()
        if user == selected_user
    }

    assert get_entries(data.interactions.select_users(np.array(user_indices))) == expected


@given(training_data_sets)
def test_positive_matrix_holds_only_hits_and_views(data):
    expected = np.zeros((USER_COUNT, ITEM_COUNT))
    for pair, entry in get_entries(data.interactions).items():
        expected[pair] = entry.grade if entry.grade >= 1 else entry.signal == Signal.VIEWED

    graded = data.interactions.get_positive_matrix(is_graded=True)
    truncated = data.interactions.get_positive_matrix(item_count=3)

    assert (graded.to_scipy().toarray() == expected).all()
    assert (truncated.to_scipy().toarray() == (expected[:, :3] > 0)).all()


def test_long_row_keeps_its_dismissals_and_its_latest_entries():
    rows = [EventRow(0, item, timestamp=10 - item) for item in range(1, 6)]
    rows += [EventRow(0, 0, EventType.DISMISS, grade=0), EventRow(1, 5)]

    matrix = make_training_data(rows, user_count=2, item_count=6).interactions.limit_row_lengths(3)

    assert list(get_entries(matrix)) == [(0, 0), (0, 1), (0, 2), (1, 5)]
