import numpy as np
import pytest

from armlane.data.events import EventType
from armlane.errors import InputError
from armlane.lab.user_simulator import StartCondition, UserBehaviour, UserSimulator
from tests.harness.data import make_clustered_data, make_training_data

NOTHING_KNOWN = StartCondition(unit="users", fraction=0)
ALL_USERS = np.arange(4000)
LISTS_OF_ALL_ITEMS = np.tile([0, 1, 2], (4000, 1))


def make_users_who_like_three_items(rng, **behaviour):
    pairs = [(user, item) for user in range(4000) for item in range(3)]
    ground_truth = make_training_data(pairs, 4000, 3).interactions
    return UserSimulator(ground_truth, NOTHING_KNOWN, rng, UserBehaviour(n=3, **behaviour))


def make_three_raters(rng):
    """User 0 likes item 0, user 1 dislikes item 1, and user 2 likes item 1."""
    rows = [(0, 0, EventType.RATING, 2), (1, 1, EventType.RATING, -1), (2, 1, EventType.RATING, 1)]
    return UserSimulator(make_training_data(rows, 3, 2).interactions, NOTHING_KNOWN, rng)


def show_items(users, epoch_index, items):
    """Show `items[user]` to each user."""
    return users.react_to_lists(epoch_index, np.arange(len(items)), np.array(items)[:, None])


@pytest.mark.parametrize(
    "text", ["users", "items:0.1", "users:1", "users:nan", "users:-1", "users:x"]
)
def test_invalid_start_condition_is_rejected(text):
    with pytest.raises(InputError, match="--start"):
        StartCondition.from_text(text)


def test_start_by_users_reveals_whole_users(rng):
    start = StartCondition.from_text("users:0.05")
    users = UserSimulator(make_clustered_data().interactions, start, rng)
    known_users = set(users.known_events.user_indices.tolist())
    assert len(known_users) == 12
    assert len(users.known_events.item_indices) == 120
    assert users.initial_hidden_hit_count == 2280
    assert set(users.get_active_users().tolist()) == set(range(240)) - known_users


def test_start_by_ratings_reveals_that_fraction(rng):
    start = StartCondition.from_text("ratings:0.25")
    users = UserSimulator(make_clustered_data().interactions, start, rng)
    assert users.initial_hidden_hit_count == 1800


def test_dataset_without_hidden_hits_is_rejected(rng):
    ground_truth = make_training_data([(0, 0, EventType.RATING, 0)], 1, 1).interactions
    with pytest.raises(InputError, match="--hit-threshold"):
        UserSimulator(ground_truth, NOTHING_KNOWN, rng)


def test_shown_item_reveals_its_rating_or_is_dismissed(rng):
    reactions = show_items(make_three_raters(rng), 0, [0, 1, 0])
    assert reactions.grades == pytest.approx([2, -1, np.nan], nan_ok=True)
    assert [reaction.is_dismissal for reaction in reactions] == [False, False, True]
    assert reactions.hit_count == 1


def test_hidden_rating_is_revealed_only_once(rng):
    users = make_three_raters(rng)
    show_items(users, 0, [0, 1, 0])
    assert np.isnan(show_items(users, 1, [0, 1, 0]).grades).all()


def test_user_without_hidden_ratings_becomes_inactive(rng):
    users = make_three_raters(rng)
    show_items(users, 0, [0, 1, 0])
    assert users.get_active_users().tolist() == [2]


def test_attention_decays_with_position(rng):
    users = make_users_who_like_three_items(rng, attention=0.5)
    reactions = users.react_to_lists(0, ALL_USERS, LISTS_OF_ALL_ITEMS)
    assert np.bincount(reactions.item_indices) == pytest.approx([4000, 2000, 1000], rel=0.1)


def test_liked_item_that_is_not_clicked_is_dismissed(rng):
    users = make_users_who_like_three_items(rng, click=0.5)
    reactions = users.react_to_lists(0, ALL_USERS, LISTS_OF_ALL_ITEMS)
    assert np.isnan(reactions.grades).mean() == pytest.approx(0.5, abs=0.03)


def test_ignored_item_can_be_clicked_later(rng):
    users = make_users_who_like_three_items(rng, click=0.5, dismiss=0)
    counts = [len(users.react_to_lists(epoch, ALL_USERS, LISTS_OF_ALL_ITEMS)) for epoch in range(3)]
    assert counts == pytest.approx([6000, 3000, 1500], rel=0.1)


def test_delayed_reactions_all_arrive_with_epoch_of_their_list(rng):
    users = make_users_who_like_three_items(rng, delay=0.5)
    batches = [users.react_to_lists(0, ALL_USERS, LISTS_OF_ALL_ITEMS)]
    no_users = ALL_USERS[:0]
    no_lists = LISTS_OF_ALL_ITEMS[:0]
    batches += [users.react_to_lists(epoch, no_users, no_lists) for epoch in range(1, 30)]
    assert len(batches[1]) == pytest.approx(3000, rel=0.1)
    assert [reaction.epoch_index for batch in batches for reaction in batch] == [0] * 12_000


def test_drift_changes_preferences_of_that_fraction_of_users(rng):
    ground_truth = make_training_data([(user, user) for user in range(2000)], 2000, 2000)
    users = UserSimulator(ground_truth.interactions, NOTHING_KNOWN, rng, UserBehaviour(drift=0.3))
    show_items(users, 0, [-1] * 2000)
    reactions = show_items(users, 1, range(2000))
    assert np.isnan(reactions.grades).mean() == pytest.approx(0.3, abs=0.04)
