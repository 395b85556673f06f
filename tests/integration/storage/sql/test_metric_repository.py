from dataclasses import astuple

import pytest
import sqlalchemy as sa

from armlane.data.context import ALL_KEYS, encode_context
from armlane.data.impressions import make_impression_id_prefix
from armlane.lifecycle.placement_config import Experiment, Holdout
from armlane.stats.counts import Totals
from armlane.stats.metrics import MetricStatistics
from armlane.storage.sql import schema
from armlane.storage.sql.user_merge import Merge
from tests.harness.plans import make_epoch
from tests.harness.records import make_event, make_impression


@pytest.fixture
def credit(events, metrics):
    """Append events, then credit the whole log."""

    def append_and_credit(*new_events):
        events.append_events(new_events)
        return metrics.credit_hits(events.get_latest_sequence())

    return append_and_credit


def make_purchase(event_id, impression_id, user_id, value):
    return make_event(event_id, impression_id, user_id=user_id, type="purchase", value=value)


def get_user_hits(counts):
    """Return the number of users, and of those who hit."""
    statistics = counts.get_metric("hit")
    return statistics.count, statistics.sum


def test_recording_and_crediting_twice_counts_once(epochs, metrics, impressions, credit):
    epochs.publish_epoch(make_epoch(1))
    batch = [
        make_impression("1"),
        make_impression("2", is_fallback=True),
        make_impression("3", user_id="bob"),
        make_impression("4", user_id="eve"),
    ]
    feedback = [
        make_event("a", "1"),
        make_event("b", "1"),
        make_event("c", "2"),
        make_event("dismissal", "3", user_id="bob", type="dismiss", grade=0),
    ]
    for _ in range(2):
        metrics.record_impressions(batch)
        credit(*feedback)
    credit(make_event("e", "1"), make_event("f", "never recorded"))

    [counts] = metrics.list_counts("default")
    assert (counts.impression_count, counts.hit_count, counts.fallback_count) == (4, 2, 1)
    assert counts.metrics["hit"] == MetricStatistics(count=3, sum=1, sum_squares=1)
    assert [each.is_hit for each in impressions.stream_outcomes()] == [True, True, False, False]


def test_credit_reports_whether_log_had_new_entries(metrics, credit):
    assert credit(make_event("a"))
    assert not metrics.credit_hits(through=1)


def test_log_longer_than_one_transaction_is_credited(epochs, metrics, credit, monkeypatch):
    monkeypatch.setattr("armlane.storage.sql.metric_repository.ROWS_PER_TRANSACTION", 2)
    epochs.publish_epoch(make_epoch(1))
    metrics.record_impressions([make_impression(name, user_id=name) for name in "abcde"])
    credit(*[make_event(name, name) for name in "abcde"])
    assert metrics.get_totals() == {"default": {"mf": Totals(served=5, hits=5)}}


def test_late_hit_counts_in_epoch_of_its_impression(epochs, metrics, credit):
    for number in (1, 2):
        epochs.publish_epoch(make_epoch(number))
        metrics.record_impressions([make_impression(str(number), epoch=number)])
    credit(make_event("a", "1"))
    assert {row.epoch: row.hit_count for row in metrics.list_counts("default")} == {1: 1, 2: 0}


def test_counts_include_unserved_arms_within_epoch_range(epochs, metrics):
    for number in (1, 2, 3):
        epochs.publish_epoch(make_epoch(number, shares={"mf": 0.75, "ease": 0.25}))
    counts = metrics.list_counts("default", first_epoch=2, last_epoch=2)
    assert [(row.epoch, row.arm, row.share, row.user_count) for row in counts] == [
        (2, "ease", 0.25, 0),
        (2, "mf", 0.75, 0),
    ]


def test_user_value_is_capped_across_batches(epochs, metrics, credit):
    epochs.publish_epoch(make_epoch(1, experiment=Experiment(reward="value", value_cap=100)))
    metrics.record_impressions([make_impression("1"), make_impression("2", user_id="bob")])
    credit(make_purchase("a", "1", "ada", 30), make_purchase("b", "2", "bob", 80))
    credit(make_purchase("c", "1", "ada", 20), make_purchase("d", "2", "bob", 80))
    [counts] = metrics.list_counts("default")
    assert get_user_hits(counts) == (2, 2)
    assert astuple(counts.metrics["value"]) == pytest.approx((2, 0.5 + 1, 0.25 + 1))


def test_merge_credits_each_event_once(epochs, metrics, events, users, credit):
    epochs.publish_epoch(make_epoch(1, experiment=Experiment(reward="value", value_cap=100)))
    metrics.record_impressions([make_impression("1")])
    credit(make_purchase("credited before the merge", "1", "ada", 30))
    events.append_events([make_purchase("credited after the merge", "1", "ada", 20)])
    users.merge_visitor(Merge(visitor_id="ada", user_id="account"))
    credit()
    [counts] = metrics.list_counts("default")
    assert counts.hit_count == 1
    assert counts.metrics["value"].sum == pytest.approx(0.5)
    assert counts.metrics["revenue"].sum == 50


def test_sticky_user_counts_in_first_epoch_during_follow_up(epochs, metrics, credit):
    experiment = Experiment(sticky=True, follow_up_epochs=2)
    for number in (1, 2, 3):
        epochs.publish_epoch(make_epoch(number, experiment=experiment))
        metrics.record_impressions(
            [make_impression(f"{user}{number}", user_id=user, epoch=number) for user in "ab"]
        )
    credit(make_event("in time", "a2"), make_event("too late", "b3"))
    counts = metrics.list_counts("default")
    assert [get_user_hits(row) for row in counts] == [(2, 1), (0, 0), (0, 0)]
    assert [row.hit_count for row in counts] == [0, 1, 1]


def test_sticky_user_counts_for_no_arm_under_pin(epochs, metrics, credit):
    experiment = Experiment(sticky=True, follow_up_epochs=9)
    for number, pinned_arm in enumerate(["mf", None, "mf"], start=1):
        epochs.publish_epoch(make_epoch(number, experiment=experiment, pinned_arm=pinned_arm))
        metrics.record_impressions([make_impression(str(number), epoch=number)])
    credit(make_event("before", "1"), make_event("after", "3"))
    counts = metrics.list_counts("default")
    assert [get_user_hits(row) for row in counts] == [(0, 0), (1, 0), (0, 0)]


def test_holdout_is_compared_with_all_other_users(epochs, metrics, credit):
    holdout = Holdout(share=0.1, first_epoch=1, follow_up_epochs=5)
    epochs.publish_epoch(make_epoch(1, holdout=holdout))
    metrics.record_impressions(
        [make_impression("1"), make_impression("2", user_id="bob", arm="holdout")]
    )
    credit(make_event("a", "1"))
    user_hits = {row.arm: get_user_hits(row) for row in metrics.list_counts("default")}
    assert user_hits == {"mf": (1, 1), "rest": (1, 1), "holdout": (1, 0)}
    assert metrics.get_totals()["default"].keys() == {"mf", "holdout"}


def test_segments_beyond_limit_are_counted_together(epochs, metrics, credit, monkeypatch):
    monkeypatch.setattr("armlane.lifecycle.counting.MAX_SEGMENTS", 2)
    epochs.publish_epoch(make_epoch(1, segment_by=["c"], segment_shares={"c=z": {"mf": 1}}))
    metrics.record_impressions([make_impression(name, context=f"c={name}&d=1") for name in "abcdz"])
    credit(*[make_event(name, name) for name in "bcdz"])
    counts = {row.segment: row for row in metrics.list_counts("default")}
    assert {segment: row.impression_count for segment, row in counts.items()} == {
        "c=a": 1,
        "c=b": 1,
        "c=z": 1,
        "": 2,
    }
    assert {segment: get_user_hits(row) for segment, row in counts.items()} == {
        "c=a": (1, 0),
        "c=b": (1, 1),
        "c=z": (1, 1),
        "": (2, 2),
    }


@pytest.mark.parametrize(("is_sticky", "expected_periods"), [(False, [2]), (True, [1])])
def test_pruning_keeps_counts_and_running_periods(
    is_sticky, expected_periods, database, epochs, metrics, impressions, credit
):
    experiment = Experiment(sticky=is_sticky)
    for number in (1, 2):
        epochs.publish_epoch(make_epoch(number, started_at=100 * number, experiment=experiment))
        impression_id = make_impression_id_prefix(100 * number + 60)
        metrics.record_impressions([make_impression(impression_id, epoch=number)])
        credit(make_event(str(number), impression_id))
    expected_counts = metrics.list_counts("default")

    metrics.prune_impressions(before=250, current_epoch=epochs.get_latest_epoch())

    assert [outcome.impression.epoch for outcome in impressions.stream_outcomes()] == [2]
    assert metrics.list_counts("default") == expected_counts
    with database.connect() as connection:
        for table in (schema.exposures, schema.user_metrics):
            periods = connection.scalars(sa.select(table.c.assignment_period)).all()
            assert periods == expected_periods


def test_largest_context_is_counted_in_its_segment(epochs, metrics, rng):
    """The characters are random, because PostgreSQL compresses an index key."""
    values = ["".join(map(chr, rng.integers(0x20000, 0x2A000, 64))) for _ in range(8)]
    context = encode_context({f"key{index}": value for index, value in enumerate(values)})
    epochs.publish_epoch(make_epoch(1, segment_by=[ALL_KEYS]))
    metrics.record_impressions([make_impression("1", context=context)])
    assert [row.user_count for row in metrics.list_counts("default") if row.segment] == [1]


def test_interleaved_user_prefers_the_arm_whose_own_positions_got_more_hits(
    epochs, metrics, credit
):
    experiment = Experiment(design="interleaved", arms=["mf", "ease"])
    epochs.publish_epoch(make_epoch(1, shares={"mf": 0.5, "ease": 0.5}, experiment=experiment))
    source_runs = [("interleaved", 1), ("ease", 1), ("mf", 2), ("pinned", 1)]
    hits_by_user = {"ada": "bcd", "bob": "c", "cy": "b", "tied": "bc", "undecided": "ae"}
    metrics.record_impressions(
        [
            make_impression(
                user_id,
                user_id=user_id,
                arm="interleaved",
                item_ids=[*"abcde"],
                source_runs=source_runs,
            )
            for user_id in hits_by_user
        ]
    )
    for user_id, item_ids in hits_by_user.items():
        for item_id in item_ids:
            credit(make_event(user_id + item_id, user_id, user_id=user_id, item_id=item_id))
    counts = {row.arm: row for row in metrics.list_counts("default")}
    assert counts["mf"].metrics == {"preference": MetricStatistics(count=5, sum=2, sum_squares=2)}
    assert counts["ease"].metrics == {"preference": MetricStatistics(count=5, sum=1, sum_squares=1)}
    assert get_user_hits(counts["interleaved"]) == (5, 5)
