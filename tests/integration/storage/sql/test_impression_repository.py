from math import log2

import pytest

from armlane.data.impressions import ShownItems, make_impression_id_prefix
from armlane.storage.sql.user_merge import Merge
from tests.harness.plans import make_epoch
from tests.harness.records import make_event, make_impression


@pytest.fixture(autouse=True)
def publish_first_epoch(epochs):
    segment_shares = {"device=mobile": {"mf": 0.25, "ease": 0.75}}
    shares = {"mf": 0.6, "ease": 0.4}
    epochs.publish_epoch(
        make_epoch(1, shares=shares, segment_by=["device"], segment_shares=segment_shares)
    )


def make_impression_at(timestamp, **fields):
    return make_impression(make_impression_id_prefix(timestamp) + "ab", **fields)


def list_candidate_counts(impressions, item_indices, **ranges):
    return [
        tuple(entry)
        for counts in impressions.stream_candidate_counts(item_indices, **ranges)
        for entry in zip(*counts, strict=True)
    ]


def test_impression_round_trips_by_id(impressions, metrics):
    impression = make_impression("a", is_fallback=True, context="d=1", anchor_item_id="z")
    metrics.record_impressions([impression, make_impression("b")])
    assert impressions.find_impressions(["a", "unknown"]) == [impression]


def test_impressions_are_streamed_from_timestamp(impressions, metrics):
    earlier = make_impression_at(255)
    later = make_impression_at(4096)
    metrics.record_impressions([later, earlier])
    assert list(impressions.stream_impressions(since=300)) == [[later]]


def test_outcome_has_probability_of_its_segment(impressions, metrics):
    metrics.record_impressions(
        [make_impression("a", context="device=mobile"), make_impression("b", context="device=tv")]
    )
    assert [outcome.probability for outcome in impressions.stream_outcomes()] == [0.25, 0.6]
    assert list(impressions.stream_outcomes("basket")) == []


def test_shown_items_are_distinct_top_tens_of_recommendations(impressions, metrics):
    item_ids = list("abcdefghijkl")
    metrics.record_impressions(
        [
            make_impression_at(1, item_ids=["too early"]),
            make_impression_at(5, item_ids=item_ids),
            make_impression_at(6, item_ids=item_ids),
            make_impression_at(7, item_ids=["similar"], anchor_item_id="z"),
        ]
    )
    assert list(impressions.stream_shown_items(since=2)) == [[ShownItems("ada", item_ids[:10])]]


def test_candidate_counts_weight_positions_and_count_user_once(impressions, metrics, events):
    in_range = make_impression_at(5, anchor_item_id="a", item_ids=["b", "unknown", "c"])
    too_late = make_impression_at(10, anchor_item_id="a", item_ids=["b"])
    metrics.record_impressions([in_range, too_late, make_impression_at(6, item_ids=["b"])])
    events.append_events(
        [
            make_event("click", in_range.id, item_id="c"),
            make_event("repeated click", in_range.id, item_id="c"),
            make_event("dismissal", in_range.id, item_id="b", type="dismiss", grade=0),
        ]
    )
    counts = list_candidate_counts(
        impressions,
        {"a": 0, "b": 1, "c": 2},
        start_time=0,
        end_time=10,
        after_sequence=0,
        through_sequence=3,
    )
    assert counts == [(0, 1, 1, 0), (0, 2, 1 / log2(4), 0), (0, 2, 0, 1)]


def test_merge_does_not_repeat_candidate_hit(impressions, metrics, events, users):
    impression = make_impression_at(5, anchor_item_id="a", item_ids=["b"])
    metrics.record_impressions([impression])
    events.append_events([make_event("click", impression.id, item_id="b")])
    metrics.credit_hits(through=1)
    users.merge_visitor(Merge(visitor_id="ada", user_id="account"))
    counts = list_candidate_counts(
        impressions,
        {"a": 0, "b": 1},
        start_time=10,
        end_time=20,
        after_sequence=1,
        through_sequence=events.get_latest_sequence(),
    )
    assert counts == []


def test_pinned_item_does_not_train_as_ignored(impressions, metrics):
    source_runs = [("mf", 1), ("pinned", 1), ("mf", 1)]
    metrics.record_impressions([make_impression_at(5, item_ids=[*"abc"], source_runs=source_runs)])
    [[shown]] = impressions.stream_shown_items(since=0)
    assert shown.item_ids == ["a", "c"]
