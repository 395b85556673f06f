from hypothesis import given
from hypothesis import strategies as st

from armlane.data.assignment_ids import AssignmentIds, LiveAssignmentIds
from armlane.data.events import AssignmentId, ChangeBatch
from armlane.data.id_index import hash_ids

USER_IDS = ["ada", "bob", "Łukasz", "eve", "42"]
USERS = st.sampled_from(USER_IDS)
CHANGES = st.tuples(st.lists(USERS), st.dictionaries(USERS, st.text(min_size=1, max_size=5)))


def make_batch(erased_ids, assigned_ids):
    return ChangeBatch(
        after_sequence=0,
        through_sequence=0,
        erased_user_hashes=hash_ids(erased_ids).tolist(),
        assignment_ids=list(map(AssignmentId._make, assigned_ids.items())),
    )


@given(st.lists(CHANGES, max_size=4), st.lists(CHANGES, max_size=2))
def test_stored_and_live_changes_equal_a_dictionary(stored_changes, live_changes):
    expected = {user_id: user_id for user_id in USER_IDS}
    for erased_ids, assigned_ids in stored_changes + live_changes:
        expected |= {user_id: user_id for user_id in erased_ids} | assigned_ids

    stored = AssignmentIds.empty()
    for changes in stored_changes:
        batch = make_batch(*changes)
        stored = stored.update(batch.erased_user_hashes, batch.assignment_ids)
    live = LiveAssignmentIds(stored)
    for changes in live_changes:
        live.apply_changes(make_batch(*changes))
    assert live.resolve(USER_IDS) == list(expected.values())


def test_erased_users_assignment_id_leaves_the_arrays():
    entries = [AssignmentId("ada", "visitor-1"), AssignmentId("bob", "visitor-2")]
    stored = AssignmentIds.empty().update([], entries).update(hash_ids(["ada"]).tolist(), [])
    assert stored.text.tobytes() == b"visitor-2"
