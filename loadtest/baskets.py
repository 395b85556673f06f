"""How often a list finds the rest of an order, given half of it or only that half's last line.

`.venv/bin/python -m loadtest.baskets transactions.csv.gz` reads the Online Retail data set. The
arms are fitted on the first 80% of its orders, and tested on the others. Requests name no user.
"""

import sys
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.random import Generator

from armlane.data.events import Interaction
from armlane.data.snapshot import Snapshot
from armlane.ranking.item_bandit import ItemBandit
from armlane.serving.requests import RecommendationRequest, RecommendationResult, RequestFilters
from armlane.serving.serving_state import ServingState
from tests.harness.arms import fit_algorithm
from tests.harness.plans import make_epoch

ARMS = ("bought_together", "item_knn", "session_mf", "mf")
TRAINING_FRACTION = 0.8
MIN_ORDER_SIZE = 4
LIST_LENGTH = 10

type Orders = Sequence[list[str]]


def read_orders(path: str) -> pl.DataFrame:
    """Return one row for each invoice that has a customer, oldest first."""
    lines = pl.read_csv(path, infer_schema=False)
    lines = lines.filter(pl.col("CustomerID").is_not_null(), pl.col("Quantity").cast(int) > 0)
    orders = lines.group_by("InvoiceNo", maintain_order=True).agg(
        user_id=pl.first("CustomerID"),
        timestamp=pl.first("InvoiceDate").str.to_datetime().dt.epoch("s"),
        item_ids=pl.col("StockCode").unique(maintain_order=True),
    )
    return orders.drop("InvoiceNo").sort("timestamp", maintain_order=True)


def draw_half(order: list[str], rng: Generator) -> list[str]:
    """Return a random half of the lines, in their order."""
    return [order[index] for index in sorted(rng.permutation(len(order))[: len(order) // 2])]


def measure_hit_rate(
    state: ServingState, orders: Orders, halves: Orders, *, is_basket: bool
) -> float:
    """Both kinds of request exclude the whole half, so neither wastes a position on it."""
    requests = [
        RecommendationRequest(
            user_id="anonymous",
            list_length=LIST_LENGTH,
            filters=RequestFilters(exclude=half),
            anchor_item_id=half[-1],
            basket_item_ids=half if is_basket else (),
        )
        for half in halves
    ]
    hit_count = 0
    for order, result in zip(orders, state.recommend(requests, now=0), strict=True):
        assert isinstance(result, RecommendationResult)
        hit_count += not set(order).isdisjoint(result.impression.item_ids)
    return hit_count / len(orders)


def main() -> None:
    orders = read_orders(sys.argv[1])
    split_index = int(TRAINING_FRACTION * len(orders))
    events = [
        Interaction(user_id, item_id, "purchase", 1, occurred_at=timestamp)
        for user_id, timestamp, item_ids in orders[:split_index].iter_rows()
        for item_id in item_ids
    ]
    snapshot = Snapshot.empty().extend([events])
    test_orders = [
        ids for ids in orders["item_ids"][split_index:].to_list() if len(ids) >= MIN_ORDER_SIZE
    ]
    rng = np.random.default_rng(0)
    halves_by_name = {
        "first": [order[: len(order) // 2] for order in test_orders],
        "random": [draw_half(order, rng) for order in test_orders],
    }
    print(f"{len(test_orders):,} orders\nArm | Half | Last line | Basket | Ratio")
    for arm in ARMS:
        state = ServingState(
            epoch=make_epoch(shares={arm: 1.0}, is_similar=True),
            snapshot=snapshot,
            item_bandit=ItemBandit.empty(),
            models={"v": fit_algorithm(arm, snapshot.to_training_data(now=0))},
            rng=np.random.default_rng(0),
        )
        for name, halves in halves_by_name.items():
            line_rate = measure_hit_rate(state, test_orders, halves, is_basket=False)
            basket_rate = measure_hit_rate(state, test_orders, halves, is_basket=True)
            rates = f"{line_rate:.3f} | {basket_rate:.3f} | {basket_rate / line_rate:.2f}"
            print(f"{arm} | {name} | {rates}")


if __name__ == "__main__":
    main()
