import pytest

from armlane.errors import InputError
from armlane.storage.sql import catalogue_loader
from armlane.storage.sql.catalogue_loader import CatalogueLoader, LoadMode, LoadResult
from tests.harness.records import make_event


@pytest.fixture
def loader(database, monkeypatch):
    monkeypatch.setattr(catalogue_loader, "ITEMS_PER_TRANSACTION", 2)
    return CatalogueLoader(database)


def make_edits(item_ids, **fields):
    return [{"item_id": item_id, **fields} for item_id in item_ids]


def list_item_ids(items):
    return "".join(item.item_id for item in items.list_items(after="", limit=100))


def test_feedback_commits_between_batches(loader, events):
    def append_event(fraction):
        events.append_events([make_event(event_id=str(fraction))])

    loader.load_items(make_edits("abcde"), LoadMode.MERGE, on_progress=append_event)
    assert [event.event_id for event in events.stream_events()] == ["0.4", "0.8", "1.0"]


def test_replace_writes_only_differences(loader, items, events):
    loader.load_items(make_edits("abcd", title="Lamp"), LoadMode.REPLACE)
    edits = make_edits("abe", title="Lamp") + make_edits("c", title="Stove")
    assert loader.load_items(edits, LoadMode.REPLACE) == LoadResult(
        created_count=1,
        updated_count=1,
        unchanged_count=2,
        deleted_count=1,
        is_whole_catalogue=True,
    )
    assert list_item_ids(items) == "abce"
    assert [record.item_id for record in items.list_changed_items(after=4)] == ["c", "e", "d"]


def test_replace_deletes_most_items_only_if_forced(loader, items):
    loader.load_items(make_edits("abc"), LoadMode.MERGE)
    with pytest.raises(InputError, match="delete 2 of the 3 stored items"):
        loader.load_items(make_edits("ad"), LoadMode.REPLACE)
    with pytest.raises(InputError, match="has no items"):
        loader.load_items([], LoadMode.FORCE_REPLACE)
    assert list_item_ids(items) == "abc"
    loader.load_items(make_edits("ad"), LoadMode.FORCE_REPLACE)
    assert list_item_ids(items) == "ad"


def test_invalid_edit_in_last_batch_writes_nothing(loader, items):
    items.upsert_items(make_edits("z", properties={"a": "a" * 10_000}))
    with pytest.raises(InputError, match="cannot be merged"):
        loader.load_items(make_edits("abz", properties={"b": "b" * 10_000}), LoadMode.MERGE)
    assert list_item_ids(items) == "z"


def test_file_is_whole_catalogue_if_it_describes_most_items_in_events(loader, items, events):
    events.append_events([make_event(event_id=item_id, item_id=item_id) for item_id in "abc"])
    loader.load_items(make_edits("ab"), LoadMode.UPDATE)
    loader.load_items(make_edits("ax"), LoadMode.MERGE)
    assert not any(record.is_from_whole_catalogue for record in items.list_changed_items(0))
    loader.load_items(make_edits("abx"), LoadMode.MERGE)
    assert all(record.is_from_whole_catalogue for record in items.list_changed_items(0))
