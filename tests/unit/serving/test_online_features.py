from hypothesis import given
from hypothesis import strategies as st

from armlane.data.events import EventType, Interaction
from armlane.data.id_index import hash_ids
from armlane.data.snapshot import Snapshot
from armlane.serving.catalogue_view import CatalogueView
from armlane.serving.online_features import OnlineFeatures
from armlane.serving.requests import RecommendationRequest
from tests.harness.data import get_entries, get_sequences, interaction_lists


def make_features(snapshot):
    return OnlineFeatures(snapshot, CatalogueView(snapshot.item_ids, snapshot.catalogue))


def load_queries(features, *user_ids):
    requests = [RecommendationRequest(user_id, list_length=1) for user_id in user_ids]
    return features.load_queries(features.resolve_requests(requests))


@given(interaction_lists, interaction_lists, st.sampled_from([[], hash_ids(["7"]).tolist()]))
def test_live_features_equal_those_of_the_next_snapshot(stored, live, erased_user_hashes):
    user_ids = ["é", "7", "unknown", "7"]
    snapshot = Snapshot.empty().extend([stored])
    next_snapshot = snapshot.extend([live], erased_user_hashes=erased_user_hashes)
    expected = load_queries(make_features(next_snapshot), *user_ids)

    features = make_features(snapshot)
    features.erase_users(erased_user_hashes)
    features.add_interactions(live[:3])
    features.add_interactions(live[3:])
    queries = load_queries(features, *user_ids)

    assert get_entries(queries.interactions) == get_entries(expected.interactions)
    assert get_sequences(queries.sequences) == get_sequences(expected.sequences)


def test_live_events_keep_their_order_type_and_time():
    stored = Interaction("ada", "a", "click", grade=1, occurred_at=200.5)
    features = make_features(Snapshot.empty().extend([[stored]]))

    features.add_interactions(
        [
            Interaction("ada", "a", "purchase", grade=1, occurred_at=300),
            Interaction("ada", "b", "dismiss", grade=0, occurred_at=100),
        ]
    )

    assert get_sequences(load_queries(features, "ada").sequences) == [
        [
            (1, EventType.DISMISS, 0, 100),
            (0, EventType.CLICK, 1, 200.5),
            (0, EventType.PURCHASE, 1, 300),
        ]
    ]
