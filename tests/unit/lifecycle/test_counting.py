"""The counting rules, applied by InMemoryCounter."""

from itertools import count

import pytest

from armlane.data.impressions import Impression
from armlane.lifecycle.in_memory_counter import AttributedEvent, InMemoryCounter
from armlane.lifecycle.placement_config import Experiment, Holdout
from armlane.lifecycle.segments import MAX_SEGMENTS
from armlane.stats.metrics import MetricStatistics, RewardEvent
from tests.harness.plans import make_plan

CLICK = RewardEvent(type="click", value=None, is_hit=True)
STICKY = Experiment(sticky=True, follow_up_epochs=2)
HOLDOUT = Holdout(share=0.1, first_epoch=1, follow_up_epochs=5)

_impression_numbers = count()


@pytest.fixture
def counter():
    return InMemoryCounter()


def record_impression(counter, plan, user_id="ada", arm="mf", context="", is_fallback=False):
    impression = Impression(
        id=str(next(_impression_numbers)),
        user_id=user_id,
        epoch=plan.epoch,
        arm=arm,
        is_fallback=is_fallback,
        served_at=0,
        item_ids=["item"],
        context=context,
    )
    counter.record_impressions(plan, [impression])
    return impression


def credit_event(counter, plan, impression, event=CLICK):
    counter.credit_events(plan, [AttributedEvent(impression=impression, event=event)])


def get_row(counter, epoch=1, arm="mf", segment=""):
    rows = {(row.epoch, row.arm, row.segment): row for row in counter.get_counts()}
    return rows[epoch, arm, segment]


def test_user_counts_once_however_many_impressions_they_have(counter):
    plan = make_plan()
    record_impression(counter, plan, "ada")
    record_impression(counter, plan, "ada", is_fallback=True)
    record_impression(counter, plan, "bob")
    row = get_row(counter)
    assert row.impression_count == 3
    assert row.fallback_count == 1
    assert row.user_count == 2


def test_arm_without_impressions_has_a_row_with_its_share(counter):
    record_impression(counter, make_plan(shares={"mf": 0.75, "ease": 0.25}))
    assert get_row(counter, arm="ease").share == 0.25


def test_impression_and_user_are_each_hit_once(counter):
    plan = make_plan()
    first_impression = record_impression(counter, plan)
    second_impression = record_impression(counter, plan)
    for impression in (first_impression, first_impression, second_impression):
        credit_event(counter, plan, impression)
    row = get_row(counter)
    assert row.hit_count == 2
    assert row.metrics["hit"] == MetricStatistics(count=1, sum=1, sum_squares=1)


def test_miss_changes_no_counts(counter):
    plan = make_plan()
    impression = record_impression(counter, plan)
    expected_counts = counter.get_counts()
    credit_event(counter, plan, impression, RewardEvent(type="dismiss", value=None, is_hit=False))
    assert counter.get_counts() == expected_counts


def test_values_are_summed_and_capped_by_user_alongside_hits(counter):
    plan = make_plan(experiment=Experiment(reward="value", value_cap=100))
    for user_id, value in [("ada", 25), ("ada", 25), ("bob", 75), ("bob", 75)]:
        purchase = RewardEvent(type="purchase", value=value, is_hit=True)
        credit_event(counter, plan, record_impression(counter, plan, user_id), purchase)
    metrics = get_row(counter).metrics
    assert metrics["hit"] == MetricStatistics(count=2, sum=2, sum_squares=2)
    assert metrics["value"] == MetricStatistics(count=2, sum=0.5 + 1, sum_squares=0.25 + 1)


def test_user_counts_again_in_each_epoch(counter):
    record_impression(counter, make_plan(epoch=1))
    record_impression(counter, make_plan(epoch=2))
    assert [row.user_count for row in counter.get_counts(first_epoch=2)] == [1]


@pytest.mark.parametrize(("hit_epoch", "expected_reward"), [(2, 1), (3, 0)])
def test_sticky_user_earns_for_their_first_epoch_during_follow_up(
    counter, hit_epoch, expected_reward
):
    record_impression(counter, make_plan(epoch=1, experiment=STICKY))
    plan = make_plan(epoch=hit_epoch, experiment=STICKY)
    credit_event(counter, plan, record_impression(counter, plan))
    assert get_row(counter, epoch=1).metrics["hit"].sum == expected_reward
    assert get_row(counter, epoch=hit_epoch).user_count == 0
    assert get_row(counter, epoch=hit_epoch).hit_count == 1


def test_sticky_user_is_not_counted_under_a_pin(counter):
    record_impression(counter, make_plan(experiment=STICKY, pinned_arm="mf"))
    assert get_row(counter).user_count == 0


def test_users_outside_the_holdout_count_for_their_arm_and_for_the_rest(counter):
    plan = make_plan(holdout=HOLDOUT)
    record_impression(counter, plan, "ada", arm="holdout")
    credit_event(counter, plan, record_impression(counter, plan, "bob"))
    assert {row.arm: row.metrics["hit"] for row in counter.get_counts()} == {
        "mf": MetricStatistics(count=1, sum=1, sum_squares=1),
        "rest": MetricStatistics(count=1, sum=1, sum_squares=1),
        "holdout": MetricStatistics(count=1),
    }


def test_user_counts_once_in_each_segment(counter):
    plan = make_plan(segment_by=["device"])
    record_impression(counter, plan, context="country=de&device=mobile")
    record_impression(counter, plan, context="country=fr&device=mobile")
    record_impression(counter, plan, context="device=tv")
    assert get_row(counter, segment="device=mobile").user_count == 1
    assert get_row(counter, segment="device=tv").user_count == 1


def test_holdout_is_not_segmented(counter):
    plan = make_plan(segment_by=["device"], holdout=HOLDOUT)
    record_impression(counter, plan, arm="holdout", context="device=tv")
    assert get_row(counter, arm="holdout").impression_count == 1


def test_segments_beyond_the_limit_are_pooled_unless_they_have_their_own_shares(counter):
    plan = make_plan(segment_by=["device"], segment_shares={"device=tv": {"mf": 1.0}})
    for index in range(MAX_SEGMENTS + 3):
        impression = record_impression(counter, plan, context=f"device={index}")
        credit_event(counter, plan, impression)
    record_impression(counter, plan, context="device=tv")
    assert get_row(counter).metrics["hit"] == MetricStatistics(count=3, sum=3, sum_squares=3)
    assert get_row(counter, segment="device=tv").user_count == 1
