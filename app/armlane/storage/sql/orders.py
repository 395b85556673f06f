"""Credits purchases and refunds to their users' exposures, whether or not a list held the item.

In each placement, a purchase goes to its user's latest exposure before it, provided that the
exposure's outcome was still open. A refund goes wherever its purchase went, however late it is.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from armlane.data.attribution_windows import ORDER_EVENT_TYPES, AttributionWindows
from armlane.lifecycle.counting import Assignment
from armlane.lifecycle.routing_config import HOLDOUT_ARM, NON_HOLDOUT_ARM
from armlane.stats.metrics import RewardEvent
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import batch_parameters
from armlane.storage.sql.database import Query
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.metric_writer import MetricWriter

_exposures = schema.exposures.c
_feedback = schema.feedback.c
_impressions = schema.impressions.c

_SELECT_ORDERS = sa.select(
    _feedback.type,
    _feedback.value,
    _feedback.user_id,
    _feedback.item_id,
    _feedback.order_id,
    _feedback.occurred_at,
    _impressions.served_at,
    _impressions.placement,
    _impressions.user_id.label("served_user_id"),
).outerjoin_from(schema.feedback, schema.impressions, _feedback.impression_id == _impressions.id)
_SELECT_EXPOSURES = sa.select(
    _exposures.user_id, _exposures.exposed_at, _exposures.epoch, _exposures.segment, _exposures.arm
).order_by(_exposures.exposed_at, _exposures.epoch)

_get_occurred_at = attrgetter("occurred_at")


class _Order(NamedTuple):
    event: RewardEvent
    user_id: str
    item_id: str
    order_id: str | None
    occurred_at: float
    impression_user_ids: dict[str, str]
    """By placement, the user of the attributed impression, who can be anonymous."""

    def get_exposed_user_id(self, placement: str) -> str:
        return self.impression_user_ids.get(placement, self.user_id)


class _TimedExposure(NamedTuple):
    exposed_at: float
    epoch: int
    assignment: Assignment


def credit_orders(
    connection: sa.Connection,
    epochs: EpochRepository,
    windows: AttributionWindows,
    is_selected: sa.ColumnElement[bool],
) -> None:
    """Credit the uncredited purchases and refunds among the `feedback` rows that are selected."""
    is_order = _feedback.type.in_(sorted(ORDER_EVENT_TYPES))
    query = _SELECT_ORDERS.where(is_selected, is_order, ~_feedback.is_credited)
    orders = _select_orders(connection, query)
    latest_epoch = epochs.get_latest_epoch() if orders else None
    if latest_epoch is None:
        return
    orders = sorted(_backdate_refunds(connection, orders), key=_get_occurred_at)
    for placement in latest_epoch.plans:
        window_seconds = windows.get_window_seconds(placement, "purchase")
        for open_epoch, group in _group_by_open_epoch(epochs, placement, window_seconds, orders):
            _credit_exposures(connection, epochs, placement, open_epoch, group)


def _select_orders(connection: sa.Connection, query: Query) -> list[_Order]:
    return [
        _Order(
            event=RewardEvent(type=row.type, value=row.value, is_hit=False),
            user_id=row.user_id,
            item_id=row.item_id,
            order_id=row.order_id,
            # A caller's clock may lag, but an attributed order did follow its impression.
            occurred_at=max(row.occurred_at, row.served_at or 0),
            impression_user_ids={row.placement: row.served_user_id} if row.placement else {},
        )
        for row in connection.execute(query)
    ]


def _backdate_refunds(connection: sa.Connection, orders: Sequence[_Order]) -> Iterator[_Order]:
    """Give each refund the time and impression of its purchase, if that is known."""
    refunded = {(order.user_id, order.item_id) for order in orders if order.event.type == "refund"}
    purchases = defaultdict(list)
    for batch in batch_parameters(refunded):
        user_ids, item_ids = zip(*batch, strict=True)
        is_match = _feedback.user_id.in_(set(user_ids)) & _feedback.item_id.in_(set(item_ids))
        query = _SELECT_ORDERS.where(is_match, _feedback.type == "purchase")
        for purchase in sorted(_select_orders(connection, query), key=_get_occurred_at):
            purchases[purchase.user_id, purchase.item_id].append(purchase)

    for order in orders:
        is_refund = order.event.type == "refund"
        original = is_refund and _find_purchase(order, purchases[order.user_id, order.item_id])
        yield original._replace(event=order.event) if original else order


def _find_purchase(refund: _Order, purchases: Sequence[_Order]) -> _Order | None:
    """Return the purchase with the refund's `order_id`, or else the latest before the refund."""
    for purchase in purchases if refund.order_id else ():
        if purchase.order_id == refund.order_id:
            return purchase
    earlier_count = bisect_right(purchases, refund.occurred_at, key=_get_occurred_at)
    return purchases[earlier_count - 1] if earlier_count else None


def _group_by_open_epoch(
    epochs: EpochRepository, placement: str, window_seconds: float, orders: Sequence[_Order]
) -> Iterator[tuple[int, Sequence[_Order]]]:
    """Group orders, sorted by time, by the first epoch whose exposures were open at that time."""

    @cache
    def get_first_open_epoch(timestamp: float) -> int:
        running_epoch = epochs.find_running_epoch(timestamp)
        if running_epoch is None:
            return 0
        expired_epoch = epochs.get_last_ended_epoch(timestamp - window_seconds)
        closed_epoch = max(expired_epoch, running_epoch.settled_epoch)
        return epochs.get_first_open_epoch(placement, closed_epoch)

    timestamps = [order.occurred_at for order in orders]
    start = 0
    while start < len(orders):
        open_epoch = get_first_open_epoch(timestamps[start])
        stop = bisect_right(timestamps, open_epoch, lo=start + 1, key=get_first_open_epoch)
        yield open_epoch, orders[start:stop]
        start = stop


def _credit_exposures(
    connection: sa.Connection,
    epochs: EpochRepository,
    placement: str,
    first_open_epoch: int,
    orders: Sequence[_Order],
) -> None:
    user_ids = [order.get_exposed_user_id(placement) for order in orders]
    exposures_by_user = _select_exposures(connection, placement, first_open_epoch, set(user_ids))
    events = defaultdict[tuple[int, Assignment], dict[str, list[RewardEvent]]](dict)
    for user_id, order in zip(user_ids, orders, strict=True):
        exposures = exposures_by_user.get(user_id, [])
        if count := bisect_right(exposures, order.occurred_at, key=attrgetter("exposed_at")):
            _, epoch, assignment = exposures[count - 1]
            events[epoch, assignment].setdefault(user_id, []).append(order.event)
    for (epoch, assignment), events_by_user in events.items():
        plan = epochs.get_epoch(epoch).plans[placement]
        MetricWriter(connection, epochs, plan).credit_orders(assignment, events_by_user)


def _select_exposures(
    connection: sa.Connection, placement: str, first_epoch: int, user_ids: Iterable[str]
) -> dict[str, list[_TimedExposure]]:
    """Return each user's exposures to experiments, oldest first."""
    query = _SELECT_EXPOSURES.where(
        _exposures.placement == placement,
        _exposures.epoch >= first_epoch,
        _exposures.exposed_at.is_not(None),
        _exposures.arm.not_in((HOLDOUT_ARM, NON_HOLDOUT_ARM)),
    )
    exposures = defaultdict(list)
    for batch in batch_parameters(user_ids):
        rows = connection.execute(query.where(_exposures.user_id.in_(batch)))
        for user_id, exposed_at, epoch, segment, arm in rows:
            exposures[user_id].append(_TimedExposure(exposed_at, epoch, Assignment(segment, arm)))
    return exposures
