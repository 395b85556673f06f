"""Presents the anchor items of a query to a model."""

import numpy as np

from armlane.common.array_types import IntArray
from armlane.data.event_columns import EventColumns
from armlane.data.events import HIT_GRADE, EventType
from armlane.data.interactions import InteractionMatrix
from armlane.data.query import QueryBatch
from armlane.data.sequences import EventSequences


def get_model_input(queries: QueryBatch) -> QueryBatch:
    """Return the queries as a model sees them. Either all of them have a basket, or none has.

    A basket becomes an unknown user who has added its items to their cart, in its order.
    """
    if 0 not in queries.filters or queries.filters[0].basket_items is None:
        return queries.to_model_input()
    baskets = [query_filter.basket_items for query_filter in queries.filters.values()]
    events = _make_cart_events([basket for basket in baskets if basket is not None])
    sequences = EventSequences.empty().add_events(events, len(queries))
    item_count = queries.interactions.item_count
    return QueryBatch(
        interactions=InteractionMatrix.from_events(events, len(queries), item_count),
        user_indices=np.full_like(queries.user_indices, -1),
        load_sequences=sequences.select_users,
        items=queries.items,
        filters=queries.filters,
    )


def _make_cart_events(baskets: list[IntArray]) -> EventColumns:
    item_indices = np.concatenate(baskets)
    event_count = len(item_indices)
    return EventColumns(
        user_indices=np.arange(len(baskets), dtype=np.int32).repeat(list(map(len, baskets))),
        item_indices=item_indices,
        event_types=np.full(event_count, EventType.ADD_TO_CART, np.uint8),
        grades=np.full(event_count, HIT_GRADE, np.float32),
        is_attributed=np.zeros(event_count, bool),
        timestamps=np.zeros(event_count),
    )
