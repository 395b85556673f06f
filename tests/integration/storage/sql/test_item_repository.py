from math import inf

import pytest

from armlane.errors import InputError
from armlane.storage.sql.item_rows import StoredItem


def test_omitted_fields_keep_their_values(items):
    items.upsert_items([{"item_id": "a", "title": "Lamp", "categories": ["é"], "expires_at": 9}])
    items.upsert_items([{"item_id": "a", "hidden": True}])
    expected = StoredItem(item_id="a", title="Lamp", categories=["é"], hidden=True, expires_at=9)
    assert items.find_items(["a"]) == [expected]


def test_repeated_item_is_counted_once(items):
    items.upsert_items([{"item_id": "a"}])
    result = items.upsert_items([{"item_id": item_id} for item_id in "abbc"])
    assert result.unknown_ids == ["b", "c"]
    assert result.known_count == 1


def test_returned_changes_equal_those_in_log(items, events):
    items.upsert_items([{"item_id": "a", "title": "Lamp"}])
    changes = items.upsert_items([{"item_id": "a", "hidden": True}, {"item_id": "b"}]).changes
    logged_changes = events.get_changes(after=1)
    assert changes.after_sequence == 1
    assert changes.through_sequence == logged_changes.through_sequence == 3
    assert changes.items == logged_changes.items


def test_hidden_and_deleted_items_expire_at_zero(items):
    items.upsert_items(
        [
            {"item_id": "plain"},
            {"item_id": "dated", "expires_at": 9},
            {"item_id": "hidden", "expires_at": 9, "hidden": True},
        ]
    )
    items.delete_items(["deleted"])
    expiry_times = {record.item_id: record.expires_at for record in items.list_changed_items(0)}
    assert expiry_times == {"plain": inf, "dated": 9, "hidden": 0, "deleted": 0}


def test_merged_properties_keep_other_properties(items):
    items.upsert_items([{"item_id": "a", "properties": {"price": 1, "image": "a.jpg"}}])
    items.upsert_items([{"item_id": "a", "properties": {"price": 2}}])
    assert items.find_items(["a"])[0].properties == {"price": 2, "image": "a.jpg"}


def test_merged_properties_cannot_exceed_size_limit(items):
    items.upsert_items([{"item_id": "x", "properties": {"a": "a" * 10_000}}])
    with pytest.raises(InputError, match="at most 16,384"):
        items.upsert_items([{"item_id": "x", "properties": {"b": "b" * 10_000}}])
    assert list(items.find_items(["x"])[0].properties) == ["a"]


def test_deleted_item_is_not_listed(items):
    items.upsert_items([{"item_id": item_id} for item_id in "abcd"])
    items.delete_items(["b"])
    assert [item.item_id for item in items.list_items(after="a", limit=1)] == ["c"]
    assert [item.item_id for item in items.find_items(["d", "b", "a", "d"])] == ["d", "a"]


def test_deleted_item_is_created_again_without_its_fields(items):
    items.upsert_items([{"item_id": "a", "title": "Lamp"}])
    items.delete_items(["a"])
    assert items.upsert_items([{"item_id": "a"}]).unknown_ids == ["a"]
    assert items.find_items(["a"]) == [StoredItem(item_id="a")]


def test_null_removes_property(items):
    items.upsert_items([{"item_id": "a", "properties": {"price": 1, "brand": "Acme"}}])
    items.upsert_items([{"item_id": "a", "properties": {"price": None, "colour": None}}])
    assert items.find_items(["a"])[0].properties == {"brand": "Acme"}


def test_deleted_hidden_item_comes_back_hidden(items):
    items.upsert_items([{"item_id": "a", "title": "Lamp", "hidden": True}])
    items.delete_items(["a"])
    items.upsert_items([{"item_id": "a", "properties": {"price": 2}}])
    assert items.find_items(["a"])[0].hidden


def test_update_skips_unknown_and_deleted_items(items):
    items.upsert_items([{"item_id": "a"}, {"item_id": "b"}])
    items.delete_items(["b"])
    result = items.update_items([{"item_id": item_id, "title": "Lamp"} for item_id in "abc"])
    assert result.unknown_ids == ["b", "c"]
    assert items.find_items("abc") == [StoredItem(item_id="a", title="Lamp")]


def test_publication_time_reaches_change_log(items):
    items.upsert_items([{"item_id": "a", "published_at": 5}, {"item_id": "b"}])
    assert [record.published_at for record in items.list_changed_items(0)] == [5, -inf]
