import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from armlane.data.sequences import MAX_SEQUENCE_LENGTH, EventSequences
from tests.harness.data import (
    USER_COUNT,
    EventRow,
    event_row_lists,
    get_entries,
    get_sequences,
    make_event_columns,
    make_training_data,
    training_data_sets,
)


@given(event_row_lists, st.integers(0, 20))
def test_events_are_ordered_by_timestamp_then_arrival(rows, split_index):
    expected = [[] for _ in range(USER_COUNT)]
    for row in sorted(rows, key=lambda row: row.timestamp):
        expected[row.user].append((row.item, row.event_type, row.grade, row.timestamp))

    sequences = EventSequences.empty()
    for batch in (rows[:split_index], rows[split_index:]):
        sequences = sequences.add_events(make_event_columns(batch), USER_COUNT)

    assert get_sequences(sequences) == expected


def test_only_the_latest_events_of_a_user_are_kept(rng):
    event_count = MAX_SEQUENCE_LENGTH + 30
    rows = [EventRow(user=0, item=time, timestamp=time) for time in rng.permutation(event_count)]

    sequences = make_training_data([*rows, (1, 5)], user_count=2, item_count=event_count).sequences

    assert sequences.item_indices.tolist() == [*range(30, event_count), 5]


@given(training_data_sets, st.lists(st.integers(-1, USER_COUNT - 1), min_size=1))
def test_selected_users_keep_their_sequences(data, user_indices):
    sequence_by_user = [*get_sequences(data.sequences), []]

    selected = data.sequences.select_users(np.array(user_indices))

    assert get_sequences(selected) == [sequence_by_user[user] for user in user_indices]


@given(training_data_sets)
def test_held_out_pairs_leave_no_event_in_the_sequences(data):
    mask = data.interactions.item_indices % 2 == 0
    expected = [
        [event for event in sequence if event[0] % 2] for sequence in get_sequences(data.sequences)
    ]

    remaining = data.hold_out(mask)

    assert get_sequences(remaining.sequences) == expected
    assert all(item % 2 for _, item in get_entries(remaining.interactions))
