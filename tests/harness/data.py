"""Generated interactions, and Hypothesis strategies for them."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from armlane.data.event_batch import EventBatch
from armlane.data.event_columns import EventColumns
from armlane.data.events import EventType, Interaction, compute_grade
from armlane.data.id_index import IdIndex
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.lab.dataset import RatingsDataset

USER_COUNT = 6
ITEM_COUNT = 8
USER_IDS = ["7", "007", "é", "a b"]


class EventRow(NamedTuple):
    user: int
    item: int
    event_type: EventType = EventType.CLICK
    grade: float = 1.0
    is_attributed: bool = False
    timestamp: float = 0.0


class Entry(NamedTuple):
    """The state of one user-item pair."""

    grade: float
    signal: int
    flags: int
    timestamp: float


def make_event_columns(rows):
    table = np.array([EventRow(*row) for row in rows], "i4,i4,u1,f4,?,f8")
    return EventColumns._make(table[name].copy() for name in table.dtype.names)


def make_training_data(rows, user_count, item_count, impressions=()):
    """`rows` are EventRows, or (user, item) pairs for clicks. `impressions` are such pairs too."""
    data = TrainingData.from_events(make_event_columns(rows), user_count, item_count)
    shown_users, shown_items = np.array(impressions, np.int32).reshape(-1, 2).T
    return TrainingData(data.interactions.add_impressions(shown_users, shown_items), data.sequences)


def make_query_batch(data):
    """Return one query for each user of `data`."""
    return QueryBatch.from_training_data(data, np.arange(data.user_count))


def get_entries(interactions):
    """Return an interaction matrix as a dict from (user, item) to Entry."""
    columns = (column.tolist() for column in (interactions.user_indices, *interactions.entries))
    return {(user, item): Entry(*fields) for user, item, *fields in zip(*columns, strict=True)}


def get_sequences(sequences):
    """Return each user's events as a list of (item, event type, grade, timestamp)."""
    columns = sequences.item_indices, sequences.event_types, sequences.grades, sequences.timestamps
    events = list(zip(*(column.tolist() for column in columns), strict=True))
    indptr = sequences.indptr.tolist()
    return [events[indptr[user] : indptr[user + 1]] for user in range(sequences.user_count)]


class ImportedInteraction(NamedTuple):
    """One row of a user's file."""

    user_id: str
    item_id: str
    occurred_at: float
    value: float


def make_dataset(rows, hit_threshold):
    """Return a dataset of ratings or, if `hit_threshold` is None, of clicks."""
    event_type = "click" if hit_threshold is None else "rating"
    interactions = [
        Interaction(
            user_id=row.user_id,
            item_id=row.item_id,
            type=event_type,
            grade=compute_grade(event_type, row.value, hit_threshold),
            occurred_at=row.occurred_at,
        )
        for row in rows
    ]
    users = IdIndex()
    items = IdIndex()
    events = EventColumns.from_interactions(interactions, users, items)
    batch = EventBatch(user_ids=users.ids, item_ids=items.ids, events=events)
    return RatingsDataset.from_events(batch.sort_ids(), hit_threshold)


def make_clustered_pairs(user_count=240, cluster_count=8, cluster_size=20, clicks_per_user=10):
    """Each user clicks items of their own cluster: neighbours predict that, popularity cannot."""
    rng = np.random.default_rng(0)
    return [
        (user, user % cluster_count * cluster_size + int(item))
        for user in range(user_count)
        for item in rng.choice(cluster_size, clicks_per_user, replace=False)
    ]


def make_clustered_data():
    return make_training_data(make_clustered_pairs(), user_count=240, item_count=160)


def make_clustered_ratings():
    return [(f"u{user}", f"i{item}", 5) for user, item in make_clustered_pairs()]


_timestamps = st.sampled_from([0.0, 1.8e9, 1.8e9 + 0.5, 1.8e9 + 3600])
_users = st.integers(0, USER_COUNT - 1)
_items = st.integers(0, ITEM_COUNT - 1)

event_row_lists = st.lists(
    st.builds(
        EventRow,
        user=_users,
        item=_items,
        event_type=st.sampled_from(EventType),
        grade=st.sampled_from([-2.0, 0.0, 1.0, 2.0]),
        is_attributed=st.booleans(),
        timestamp=_timestamps,
    ),
    max_size=40,
)
training_data_sets = st.builds(
    make_training_data,
    rows=event_row_lists,
    user_count=st.just(USER_COUNT),
    item_count=st.just(ITEM_COUNT),
    impressions=st.lists(st.tuples(_users, _items), max_size=10),
)
interaction_lists = st.lists(
    st.builds(
        Interaction,
        user_id=st.sampled_from(USER_IDS),
        item_id=st.sampled_from(["x", "y", "z"]),
        type=st.sampled_from(["click", "purchase", "rating", "dismiss", "view"]),
        grade=st.sampled_from([0.0, 1.0, 2.0]),
        is_attributed=st.booleans(),
        occurred_at=_timestamps,
    ),
    max_size=20,
)
