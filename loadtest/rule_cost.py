"""The CPU time of one request with a filter, a boost and a cap, against that of a plain one.

`.venv/bin/python -m loadtest.rule_cost ARM,ARM` uses a generated catalogue of 500,000 items. A
request is parsed, ranked and encoded in process, without the HTTP and Redis costs that both share.
"""

import sys
import time
from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
import orjson
from threadpoolctl import threadpool_limits

from armlane.api.list_bodies import RecommendBody
from armlane.arms.base import Model
from armlane.data.catalogue import ItemDetails, ItemRecord
from armlane.data.events import Interaction
from armlane.data.snapshot import Snapshot
from armlane.ranking.item_bandit import ItemBandit
from armlane.serving.requests import RecommendationRequest, RecommendationResult
from armlane.serving.serving_state import ServingState
from loadtest.generated import FIRST_TIMESTAMP, GENRE_COUNT, POPULARITY_RANK_OFFSET
from tests.harness.arms import fit_algorithm
from tests.harness.plans import make_epoch

ITEM_COUNT = 500_000
USER_COUNT = 20_000
EVENTS_PER_USER = 10
BRAND_COUNT = 200
MAX_PRICE = 1000
REQUEST_COUNT = 200
NOW = 2e9

type Options = dict[str, Any]


def generate_snapshot() -> Snapshot:
    """Prices are uniform, and each user clicks long-tailed items of one genre."""
    rng = np.random.default_rng(0)
    prices = rng.uniform(0, MAX_PRICE, ITEM_COUNT).round(2).tolist()
    brands = rng.integers(BRAND_COUNT, size=ITEM_COUNT).tolist()
    records = []
    for item, (price, brand) in enumerate(zip(prices, brands, strict=True)):
        properties = {"price": price, "brand": f"b{brand}", "on_sale": rng.random() < 0.1}
        details = ItemDetails(title=None, categories=[], properties=properties)
        records.append(ItemRecord(str(item), inf, details))

    popularity = 1 / (np.arange(ITEM_COUNT) + POPULARITY_RANK_OFFSET)
    ranks = rng.choice(ITEM_COUNT, USER_COUNT * EVENTS_PER_USER, p=popularity / popularity.sum())
    users = rng.integers(USER_COUNT, size=len(ranks))
    items = ranks - ranks % GENRE_COUNT + users % GENRE_COUNT
    events = [
        Interaction(str(user), str(item), "click", 1, occurred_at=FIRST_TIMESTAMP + index)
        for index, (user, item) in enumerate(zip(users.tolist(), items.tolist(), strict=True))
    ]
    return Snapshot.empty().extend([events], records)


def make_rules(max_price: float) -> Options:
    return {
        "filter": {"price": {"lt": max_price}},
        "boosts": [{"filter": {"on_sale": True}, "multiplier": 3}],
        "max_per_property": {"brand": 2},
    }


SCENARIOS: dict[str, Callable[[int], Options]] = {
    "plain": lambda _: {},
    "keeps 50%": lambda _: make_rules(MAX_PRICE / 2),
    "keeps 0.1%": lambda _: make_rules(MAX_PRICE / 1000),
    "keeps 50%, never repeated": lambda user: make_rules(MAX_PRICE / 2 + user * 1e-6),
    "keeps 0.1%, never repeated": lambda user: make_rules(MAX_PRICE / 1000 + user * 1e-6),
}


def time_request(state: ServingState, user: int, options: Options) -> float:
    content = orjson.dumps({"user_id": str(user), **options})
    started_at = time.thread_time()
    body = RecommendBody.model_validate_json(content)
    [result] = state.recommend(
        [RecommendationRequest(body.user_id, 10, rules=body.to_rules())], NOW
    )
    assert isinstance(result, RecommendationResult)
    orjson.dumps([result.impression.item_ids, result.scores])
    return time.thread_time() - started_at


def measure_arm(snapshot: Snapshot, arm: str, model: Model) -> None:
    epoch = make_epoch(shares={arm: 1.0})
    state = ServingState(
        epoch, snapshot, ItemBandit.empty(), {"v": model}, np.random.default_rng(0)
    )
    microseconds = {}
    for name, make_options in SCENARIOS.items():
        seconds = [time_request(state, user, make_options(user)) for user in range(REQUEST_COUNT)]
        microseconds[name] = 1e6 * np.mean(seconds[REQUEST_COUNT // 10 :])  # after the warm-up
    plain = microseconds["plain"]
    cells = [f"{value:,.0f} µs ({value / plain:.1f})" for value in microseconds.values()]
    print(arm, *cells, sep=" | ")


def main() -> None:
    snapshot = generate_snapshot()
    print("Arm", *SCENARIOS, sep=" | ")
    with threadpool_limits(1):
        for arm in sys.argv[1].split(","):
            measure_arm(snapshot, arm, fit_algorithm(arm, snapshot.to_training_data(NOW)))


if __name__ == "__main__":
    main()
