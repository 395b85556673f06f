from math import inf

from hypothesis import given
from hypothesis import strategies as st

from armlane.data.catalogue import ItemDetails, ItemRecord
from armlane.data.snapshot import Snapshot
from armlane.serving.catalogue_view import CatalogueView
from armlane.serving.requests import RequestFilters

ITEM_IDS = list("abcde")
CATEGORIES = list("xyz")
NO_DETAILS = ItemDetails(title=None, categories=[], properties={})

records = st.builds(
    ItemRecord,
    item_id=st.sampled_from(ITEM_IDS),
    expires_at=st.sampled_from([0, 5, 9, inf]),
    published_at=st.sampled_from([-inf, 5, 9]),
    details=st.fixed_dictionaries(
        {
            "title": st.text(),
            "categories": st.lists(st.sampled_from(CATEGORIES)),
            "properties": st.just({}),
        }
    ),
)
record_batches = st.lists(st.lists(records), max_size=3)


def is_available(record, now):
    return record.published_at <= now < record.expires_at


def get_item_ids(catalogue, mask):
    return {catalogue.items.ids[item_index] for item_index in mask.nonzero()[0]}


@given(record_batches, record_batches)
def test_last_edit_of_an_item_applies_whether_stored_or_live(stored_batches, live_batches):
    latest = {record.item_id: record for batch in stored_batches + live_batches for record in batch}

    snapshot = Snapshot.empty()
    for batch in stored_batches:
        snapshot = snapshot.extend(item_records=batch)
    catalogue = CatalogueView(snapshot.item_ids, snapshot.catalogue)
    for batch in live_batches:
        catalogue.get_allowed_mask(RequestFilters(categories=CATEGORIES))  # fills the cache
        catalogue.apply_edits(batch)

    hidden_ids = {item_id for item_id in latest if not is_available(latest[item_id], now=5)}
    assert get_item_ids(catalogue, catalogue.availability.get_hidden_mask(now=5)) == hidden_ids
    new_ids = latest.keys() - set(snapshot.item_ids)
    assert get_item_ids(catalogue, catalogue.get_new_item_mask()) == new_ids
    for category in CATEGORIES:
        member_ids = {key for key in latest if category in latest[key].details["categories"]}
        allowed_mask = catalogue.get_allowed_mask(RequestFilters(categories=[category]))
        assert get_item_ids(catalogue, allowed_mask) == member_ids
    for item_id in ITEM_IDS:
        expected = latest[item_id].details if item_id in latest else NO_DETAILS
        assert catalogue.get_details(item_id) == expected
