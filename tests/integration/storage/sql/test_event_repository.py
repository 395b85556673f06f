from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain

import sqlalchemy as sa

from armlane.data.events import AttributionCounts, Interaction
from armlane.data.limits import MAX_ID_LENGTH
from armlane.storage.sql.database import Database
from armlane.storage.sql.engines import resolve_database_url
from armlane.storage.sql.event_repository import EventRepository
from tests.harness.records import make_event


def test_repeated_event_id_is_stored_once(events):
    first = events.append_events([make_event("a"), make_event("b"), make_event("a")])
    second = events.append_events([make_event("b"), make_event("c")])
    assert first.is_new == [True, True, False]
    assert second.is_new == [False, True]
    assert len(second.changes.interactions) == 1
    assert [event.event_id for event in events.stream_events()] == ["a", "b", "c"]


def test_event_round_trips(events):
    event = make_event("a", "impression", recommendation_id="sent", type="rating", value=4.5)
    event = event._replace(quantity=1.5, order_id="1001")
    events.append_events([event])
    assert list(events.stream_events()) == [event]


def test_batch_larger_than_one_statement_is_stored(events):
    result = events.append_events([make_event(str(index)) for index in range(10_000)])
    assert sum(result.is_new) == 10_000
    assert len(result.changes.interactions) == 10_000
    assert len(events.get_changes(after=0).interactions) == 10_000


def test_interactions_keep_type_time_and_commit_order(events):
    events.append_events(
        [
            make_event("a", item_id="z", type="dismiss", grade=0, occurred_at=30.25),
            make_event("b", "impression", item_id="y", type="purchase", occurred_at=10.5),
            make_event("c", item_id="outside the range"),
        ]
    )
    [chunk] = events.stream_interactions(after=0, through=2)
    assert chunk == [
        Interaction("ada", "z", "dismiss", grade=0, is_attributed=False, occurred_at=30.25),
        Interaction("ada", "y", "purchase", grade=1, is_attributed=True, occurred_at=10.5),
    ]


def test_user_interactions_are_limited_to_users_and_sequence(events):
    user_ids = ["bob", "ada", "eve", "bob", "ada"]
    events.append_events(
        [
            make_event(str(index), user_id=user_id, item_id=str(index))
            for index, user_id in enumerate(user_ids)
        ]
    )
    chunks = events.stream_user_interactions(["ada", "bob"], through=4)
    pairs = [(each.user_id, each.item_id) for each in chain.from_iterable(chunks)]
    assert pairs == [("ada", "1"), ("bob", "0"), ("bob", "3")]


def test_reader_of_log_misses_no_concurrent_write(events):
    sequence = 0
    read_count = 0
    with ThreadPoolExecutor(4) as pool:
        writes = [
            pool.submit(events.append_events, [make_event(f"{index}a"), make_event(f"{index}b")])
            for index in range(100)
        ]
        is_finished = False
        while not is_finished:
            is_finished = all(write.done() for write in writes)
            changes = events.get_changes(after=sequence)
            sequence = changes.through_sequence
            read_count += len(changes.interactions)
    assert read_count == 200


def test_attribution_summary_covers_latest_events(events):
    events.append_events(
        [
            make_event("too old", "impression"),
            make_event("matched", "impression"),
            make_event("inferred", "impression", recommendation_id=None),
            make_event("unmatched", recommendation_id="unknown"),
            make_event("also unmatched", recommendation_id="unknown"),
            make_event("organic"),
            make_event("also organic"),
            make_event("also inferred", "impression", recommendation_id=None),
            make_event("inferred again", "impression", recommendation_id=None),
        ]
    )
    assert events.summarise_attribution(event_count=8) == AttributionCounts(
        event_count=8, attributed_count=4, with_recommendation_id_count=3, unmatched_count=2
    )


def test_event_id_is_a_duplicate_only_with_the_same_user_item_and_type(events):
    line = make_event("order 1", type="purchase")
    others = [
        line._replace(item_id="b"),
        line._replace(user_id="bob"),
        line._replace(type="refund"),
    ]
    result = events.append_events([line, *others, line._replace(value=2.0)])
    assert result.is_new == [True, True, True, True, False]


def test_longest_ids_fit_in_the_indexes(events, rng):
    def make_id():
        return "".join(map(chr, rng.integers(0x10000, 0x110000, MAX_ID_LENGTH)))

    user_id = make_id()
    event = make_event(f"browser:{user_id}:{make_id()}", user_id=user_id, item_id=make_id())
    assert events.append_events([event]).is_new == [True]


def test_event_stored_before_the_migration_is_still_a_duplicate(settings):
    event = make_event("order 1", user_id="Łukasz")
    row = event._asdict() | {"log_sequence": 0}
    del row["quantity"], row["order_id"]
    with closing(Database(resolve_database_url(settings))) as database:
        database.migrate("0003")
        with database.begin_write() as connection:
            connection.execute(sa.table("feedback", *map(sa.column, row)).insert().values(row))
        database.migrate()
        result = EventRepository(database).append_events([event, event._replace(item_id="b")])
    assert result.is_new == [False, True]
