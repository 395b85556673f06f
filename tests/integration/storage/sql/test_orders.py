"""Epoch N starts at 100 N seconds, and a purchase counts until 150 seconds after it ends."""

from dataclasses import replace
from itertools import count

import pytest

from armlane.data.attribution_windows import AttributionWindows
from armlane.lifecycle.placement_config import Experiment
from armlane.storage.sql.metric_repository import MetricRepository
from tests.harness.plans import make_epoch
from tests.harness.records import make_event, make_impression

CAP = 500
REVENUE = Experiment(reward="revenue", value_cap=CAP)


@pytest.fixture
def metrics(database):
    return MetricRepository(database, AttributionWindows(default_seconds=1, purchase_seconds=150))


@pytest.fixture
def serve(epochs, metrics):
    """Publish six epochs, and serve ada 10 seconds into each of `served_epochs`."""

    def publish_and_serve(*served_epochs, experiment=REVENUE, **epoch_fields):
        for number in range(1, 7):
            epoch = make_epoch(number, started_at=100 * number, experiment=experiment)
            epochs.publish_epoch(replace(epoch, **epoch_fields) if number > 1 else epoch)
        metrics.record_impressions(
            [
                make_impression(str(each), epoch=each, served_at=100 * each + 10)
                for each in served_epochs
            ]
        )

    return publish_and_serve


@pytest.fixture
def credit(events, metrics):
    """Credit an order of an item that no list held, and return the revenue by epoch."""
    event_ids = map(str, count())

    def credit_order(event_type, value, occurred_at, **fields):
        event = make_event(next(event_ids), type=event_type, value=value, occurred_at=occurred_at)
        events.append_events([event._replace(**fields)])
        metrics.credit_hits(events.get_latest_sequence())
        sums = {row.epoch: row.get_metric("revenue").sum for row in metrics.list_counts("default")}
        return {epoch: round(CAP * total, 6) for epoch, total in sums.items() if round(total, 9)}

    return credit_order


def test_purchase_counts_for_the_latest_exposure_before_it(serve, credit):
    serve(1, 2, 3)
    assert credit("purchase", 100, occurred_at=305) == {2: 100}


def test_purchase_counts_only_between_the_first_impression_and_the_end_of_the_window(serve, credit):
    serve(1)
    assert credit("purchase", 1, occurred_at=105) == {}
    assert credit("purchase", 2, occurred_at=351) == {}
    assert credit("purchase", 4, occurred_at=349) == {1: 4}


def test_purchase_after_settling_does_not_count(serve, credit):
    serve(1, settled_epoch=1)
    assert credit("purchase", 100, occurred_at=201) == {}


def test_late_refund_cancels_its_purchase_in_the_epoch_of_the_purchase(serve, credit):
    serve(1, 6)
    credit("purchase", 100, occurred_at=120)
    credit("purchase", 70, occurred_at=620, item_id="lamp")
    assert credit("refund", 100, occurred_at=630) == {6: 70}


def test_refund_cancels_the_purchase_of_its_order(serve, credit):
    serve(1, 6)
    credit("purchase", 100, occurred_at=120, order_id="first")
    credit("purchase", 100, occurred_at=620, order_id="second")
    assert credit("refund", 100, occurred_at=630, order_id="first") == {6: 100}


def test_refund_of_an_uncounted_purchase_does_not_count(serve, credit):
    serve(1)
    credit("purchase", 100, occurred_at=50)
    credit("purchase", 70, occurred_at=120, item_id="lamp")
    assert credit("refund", 100, occurred_at=130) == {1: 70}


def test_sticky_user_earns_purchases_during_the_follow_up(serve, credit):
    serve(1, experiment=REVENUE.model_copy(update={"sticky": True, "follow_up_epochs": 3}))
    credit("purchase", 30, occurred_at=549)
    assert credit("purchase", 5, occurred_at=551) == {1: 30}


def test_changes_by_an_administrator_do_not_use_up_the_follow_up(serve, credit, metrics):
    experiment = REVENUE.model_copy(update={"sticky": True, "follow_up_epochs": 2})
    serve(1, 6, experiment=experiment, trigger="change")
    assert credit("purchase", 30, occurred_at=690, impression_id="6") == {1: 30}
    assert metrics.list_counts("default")[0].metrics["hit"].sum == 1


def test_attributed_purchase_counts_for_the_anonymous_user_of_its_impression(serve, credit):
    serve(1)
    assert credit("purchase", 30, occurred_at=120, user_id="bob", impression_id="1") == {1: 30}


def test_tiny_cap_does_not_block_crediting(serve, credit):
    serve(1, experiment=Experiment(reward="revenue", value_cap=5e-324))
    credit("purchase", 100, occurred_at=120)
    assert credit("refund", 100, occurred_at=130) == {}
