"""Repeat purchases, from each customer's counts and intervals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from armlane.arms.base import Arm, Model, RetrievalModel
from armlane.common.array_types import BoolArray
from armlane.common.jit import (
    DoubleVector,
    FloatMatrix,
    FloatVector,
    IntMatrix,
    IntVector,
    Out,
    jit,
    jit_inline,
)
from armlane.data.events import HIT_GRADE, EventType
from armlane.data.query import QueryBatch
from armlane.data.sequences import MAX_SEQUENCE_LENGTH, EventSequences
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import MISSING_SCORE, ScoredCandidates

ORDER_GAP_SECONDS = 1800
"""A longer pause between two purchases starts a new order."""
ORDER_DECAY = 0.85
"""The weight of an order relative to the customer's next one."""
PRIOR_ORDER_COUNT = 2.0
"""The orders that an item's overall repeat rate is worth in a customer's own rate."""
PRIOR_OPPORTUNITY_COUNT = 20.0
"""The orders that the shop's repeat rate is worth in an item's."""
EARLY_PENALTY = 0.3
"""The fraction of its score that an item lacks directly after a purchase."""


class PurchaseHistory(NamedTuple):
    """One column for each item that a customer has bought, padded with item -1 and zeros."""

    item_indices: IntMatrix
    order_counts: FloatMatrix
    """The orders that contain the item."""
    recent_order_fractions: FloatMatrix
    """The same as a fraction of all orders, with recent orders weighing more."""
    orders_since_first: FloatMatrix
    last_ages: FloatMatrix
    """Seconds since the latest order that contains the item."""
    first_ages: FloatMatrix


@dataclass(frozen=True)
class BuyAgainModel(RetrievalModel):
    repeat_rates: FloatVector
    """By item: the chance that an earlier buyer's next order contains it. Last, the shop's."""
    has_purchases: bool
    """If the shop reports no purchases, every hit counts as one."""

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        return self.score_history(self.load_history(queries))

    def load_history(self, queries: QueryBatch) -> PurchaseHistory:
        sequences = queries.load_sequences(np.arange(len(queries)), MAX_SEQUENCE_LENGTH)
        purchases = sequences.filter_events(_is_purchase(sequences, self.has_purchases))
        now = queries.items.trends.latest_timestamp
        return _summarise_purchases(purchases, queries.interactions.item_count, now)

    def score_history(self, history: PurchaseHistory) -> ScoredCandidates:
        """Estimate the chance that each item is in the customer's next order."""
        item_rates = self.repeat_rates.take(history.item_indices, mode="clip")
        evidence = np.minimum(history.orders_since_first + 1, 1 / (1 - ORDER_DECAY))
        rates = evidence * history.recent_order_fractions + PRIOR_ORDER_COUNT * item_rates
        rates /= evidence + PRIOR_ORDER_COUNT
        interval_counts = history.order_counts - 1
        elapsed_intervals = (history.last_ages * interval_counts) / (
            history.first_ages - history.last_ages + 1
        )
        rates *= 1 - EARLY_PENALTY * np.exp(-2 * elapsed_intervals.clip(min=0))
        scores = np.where(history.item_indices >= 0, rates, MISSING_SCORE)
        return ScoredCandidates(scores, history.item_indices)


class BuyAgain(Arm):
    """The items that the customer orders most often, and is due to order again."""

    model_type = BuyAgainModel
    recommends_repeats = True

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> BuyAgainModel:
        has_purchases = bool((data.sequences.event_types == EventType.PURCHASE.value).any())
        purchases = data.sequences.filter_events(_is_purchase(data.sequences, has_purchases))
        repeat_counts = np.zeros(data.item_count)
        opportunity_counts = np.zeros(data.item_count)
        _count_repeats(
            purchases.indptr,
            purchases.item_indices,
            purchases.timestamps,
            repeat_counts,
            opportunity_counts,
        )
        shop_rate = repeat_counts.sum() / (opportunity_counts.sum() + 1)
        item_rates = (repeat_counts + PRIOR_OPPORTUNITY_COUNT * shop_rate) / (
            opportunity_counts + PRIOR_OPPORTUNITY_COUNT
        )
        return BuyAgainModel(np.append(item_rates, shop_rate).astype(np.float32), has_purchases)


def _is_purchase(sequences: EventSequences, has_purchases: bool) -> BoolArray:
    if has_purchases:
        return np.equal(sequences.event_types, EventType.PURCHASE.value)
    return sequences.grades >= HIT_GRADE


def _summarise_purchases(purchases: EventSequences, item_count: int, now: float) -> PurchaseHistory:
    shape = (purchases.user_count, np.diff(purchases.indptr).max(initial=1))
    history = PurchaseHistory(
        item_indices=np.full(shape, -1, np.int32),
        order_counts=np.zeros(shape, np.float32),
        recent_order_fractions=np.zeros(shape, np.float32),
        orders_since_first=np.zeros(shape, np.float32),
        last_ages=np.zeros(shape, np.float32),
        first_ages=np.zeros(shape, np.float32),
    )
    _fill_history(
        purchases.indptr, purchases.item_indices, purchases.timestamps, item_count, now, history
    )
    return history


@jit_inline
def _ends_order(timestamps: DoubleVector, event: int, user_end: int) -> bool:
    return event + 1 == user_end or timestamps[event + 1] - timestamps[event] > ORDER_GAP_SECONDS


@jit
def _fill_history(
    indptr: IntVector,
    item_indices: IntVector,
    timestamps: DoubleVector,
    item_count: int,
    now: float,
    history: Out[PurchaseHistory],
) -> None:
    column_numbers = np.zeros(item_count, np.int32)  # counted from 1; 0 for an item without one
    for user in range(len(indptr) - 1):
        column_count = 0
        later_order_count = -1
        total_weight = 0.0
        for event in range(indptr[user + 1] - 1, indptr[user] - 1, -1):
            if _ends_order(timestamps, event, indptr[user + 1]):
                later_order_count += 1
                total_weight += ORDER_DECAY**later_order_count
            item = item_indices[event]
            age = max(0.0, now - timestamps[event])
            if column_numbers[item] == 0:
                history.item_indices[user, column_count] = item
                history.last_ages[user, column_count] = age
                column_count += 1
                column_numbers[item] = column_count
            elif history.orders_since_first[user, column_numbers[item] - 1] == later_order_count:
                continue  # another line of the same order
            column = column_numbers[item] - 1
            history.order_counts[user, column] += 1
            history.recent_order_fractions[user, column] += ORDER_DECAY**later_order_count
            history.orders_since_first[user, column] = later_order_count
            history.first_ages[user, column] = age
        for column in range(column_count):
            history.recent_order_fractions[user, column] /= total_weight
            column_numbers[history.item_indices[user, column]] = 0


@jit
def _count_repeats(
    indptr: IntVector,
    item_indices: IntVector,
    timestamps: DoubleVector,
    repeat_counts: Out[DoubleVector],
    opportunity_counts: Out[DoubleVector],
) -> None:
    """Count, by item, its buyers' orders after their first purchase, and those that contain it."""
    latest_orders = np.full(len(repeat_counts), -1)
    order = 0
    for user in range(len(indptr) - 1):
        user_end = indptr[user + 1]
        first_order = order
        end_order = order
        for event in range(indptr[user], user_end):
            end_order += _ends_order(timestamps, event, user_end)
        for event in range(indptr[user], user_end):
            item = item_indices[event]
            if latest_orders[item] < first_order:
                opportunity_counts[item] += end_order - order - 1
            elif latest_orders[item] < order:
                repeat_counts[item] += 1
            latest_orders[item] = order
            order += _ends_order(timestamps, event, user_end)
