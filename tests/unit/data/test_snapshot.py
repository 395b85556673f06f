from hypothesis import given

from armlane.data.events import Interaction
from armlane.data.id_index import hash_ids
from armlane.data.impressions import ShownItems
from armlane.data.interactions import SERVED_FLAG, Signal
from armlane.data.snapshot import Snapshot
from tests.harness.data import USER_IDS, Entry, get_entries, get_sequences, interaction_lists

CLICK_FLAG = 1
IGNORED = Entry(grade=0, signal=Signal.IGNORED, flags=SERVED_FLAG, timestamp=0)


def get_content_by_id(snapshot):
    """Return the entries and the sequences in a form that is independent of the numbering."""
    user_indices = snapshot.users.find_users(hash_ids(USER_IDS))
    entries = get_entries(snapshot.interactions.select_users(user_indices))
    sequences = get_sequences(snapshot.sequences.select_users(user_indices))
    assert len(entries) == len(snapshot.interactions.item_indices)
    assert sum(map(len, sequences)) == len(snapshot.sequences.item_indices)
    return (
        {(user, snapshot.item_ids[item]): entry for (user, item), entry in entries.items()},
        [[(snapshot.item_ids[item], *fields) for item, *fields in row] for row in sequences],
    )


@given(interaction_lists, interaction_lists)
def test_extending_in_steps_equals_extending_once(first, second):
    stepwise = Snapshot.empty().extend([first]).extend([second])
    at_once = Snapshot.empty().extend([first + second])

    assert stepwise.item_ids == at_once.item_ids
    assert get_entries(stepwise.interactions) == get_entries(at_once.interactions)
    assert get_content_by_id(stepwise) == get_content_by_id(at_once)


@given(interaction_lists, interaction_lists)
def test_erased_user_keeps_only_later_events(before, after):
    others_before = [interaction for interaction in before if interaction.user_id != "é"]
    expected = Snapshot.empty().extend([others_before, after])

    snapshot = Snapshot.empty().extend([before])
    snapshot = snapshot.extend([after], erased_user_hashes=hash_ids(["é"]).tolist())

    assert get_content_by_id(snapshot) == get_content_by_id(expected)


def test_shown_item_counts_as_ignored_unless_it_has_feedback():
    impressions = [
        [ShownItems("bob", ["y", "x"]), ShownItems("eve", [])],
        [ShownItems("ada", ["x"])],
    ]

    clicks = [
        Interaction("ada", "x", "click", 1, occurred_at=60),
        Interaction("bob", "y", "click", 1),
    ]

    snapshot = Snapshot.empty().extend([clicks], impression_chunks=impressions)

    assert snapshot.item_ids == ["x", "y"]
    assert get_entries(snapshot.interactions) == {
        (0, 0): Entry(grade=1, signal=Signal.CLICKED, flags=SERVED_FLAG | CLICK_FLAG, timestamp=60),
        (1, 0): IGNORED,
        (1, 1): Entry(grade=1, signal=Signal.CLICKED, flags=SERVED_FLAG | CLICK_FLAG, timestamp=0),
    }


def test_impressions_of_a_user_without_events_do_not_train():
    snapshot = Snapshot.empty().extend([[Interaction("ada", "x", "click", grade=1)]])

    snapshot = snapshot.extend(impression_chunks=[[ShownItems("crawler", ["x"])]])

    assert snapshot.interactions.user_count == 1
    assert not snapshot.interactions.was_served.any()


def test_unknown_candidate_in_an_impression_does_not_become_an_item():
    snapshot = Snapshot.empty().extend(
        [[Interaction("ada", "x", "click", grade=1)]],
        impression_chunks=[[ShownItems("ada", ["invented", "x"])]],
    )

    assert snapshot.item_ids == ["x"]


def test_dropping_feedback_keeps_impressions_and_other_users():
    interactions = [
        Interaction("ada", "x", "click", grade=1, is_attributed=True),
        Interaction("ada", "y", "click", grade=1),
        Interaction("bob", "y", "click", grade=1),
    ]

    snapshot = Snapshot.empty().extend([interactions]).drop_feedback(["ada"])

    assert get_entries(snapshot.interactions) == {
        (0, 0): IGNORED,
        (1, 1): Entry(grade=1, signal=Signal.CLICKED, flags=CLICK_FLAG, timestamp=0),
    }
    assert [len(sequence) for sequence in get_sequences(snapshot.sequences)] == [0, 1]
