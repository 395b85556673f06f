import numpy as np
import pytest

from armlane.data.events import EventType
from tests.harness.arms import fit_algorithm
from tests.harness.data import EventRow, make_query_batch, make_training_data

DAY = 86_400


def make_orders(user, items_by_day):
    return [
        EventRow(user, item, EventType.PURCHASE, timestamp=1e9 + day * DAY)
        for day, items in items_by_day.items()
        for item in items
    ]


def score_first_user(rows, rng, user_count=1):
    data = make_training_data(rows, user_count, item_count=4)
    return fit_algorithm("buy_again", data).score(make_query_batch(data), rng)[0]


def test_only_purchased_items_are_scored_and_the_most_ordered_leads(rng):
    rows = [*make_orders(0, {0: [0, 1], 7: [0], 14: [0, 2]}), EventRow(0, 3, timestamp=1e9)]

    scores = score_first_user(rows, rng)

    assert scores[0] > scores[2] > scores[1] > scores[3] == -np.inf


def test_lines_of_one_order_count_once(rng):
    scores = score_first_user(make_orders(0, {0: [0, 0, 0, 1], 7: [2]}), rng)

    assert scores[0] == pytest.approx(scores[1])


def test_item_scores_higher_once_its_interval_has_passed(rng):
    orders = make_orders(0, {0: [0], 30: [0]})

    scores_next_day = score_first_user(orders + make_orders(1, {31: [1]}), rng, user_count=2)
    scores_next_month = score_first_user(orders + make_orders(1, {60: [1]}), rng, user_count=2)

    assert scores_next_month[0] > 1.2 * scores_next_day[0]


def test_item_that_other_customers_reorder_leads_after_a_single_order(rng):
    rows = make_orders(0, {0: [0, 1]})
    for user in range(1, 30):
        rows += make_orders(user, {0: [0, 1], 7: [1], 14: [1]})

    scores = score_first_user(rows, rng, user_count=30)

    assert scores[1] > 1.5 * scores[0]
