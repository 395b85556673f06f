"""The sessions of the generated shop's shoppers, sent to a running service."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from armlane.client import Client
from armlane.common.clock import Clock
from armlane.data.id_index import IdIndex
from armlane.lab.generated_shop import GeneratedShop
from armlane.lab.replay import CONNECTION_COUNT
from armlane.lab.runner import SharesByArm
from armlane.schemas import FeedbackEvent

SESSIONS_PER_EPOCH = 600
LIST_LENGTH = 5


class EpochTraffic(NamedTuple):
    epoch_number: int
    shares: SharesByArm
    hit_count: int


class ShopTraffic:
    """In a session, the shopper opens a product, gets a list, and may click one of its items."""

    def __init__(self, shop: GeneratedShop, client: Client, clock: Clock) -> None:
        self._shop = shop
        self._client = client
        self._clock = clock
        self._products = IdIndex([product.item_id for product in shop.products])

    def run_epochs(self, epoch_count: int) -> Iterator[EpochTraffic]:
        """Load the shop's history, and then yield each epoch as it ends."""
        items, events = self._shop.generate_history(self._clock())
        self._client.put_items(items)
        self._client.feedback(events)
        epoch_number, shares = self._start_epoch()
        for _ in range(epoch_count):
            self._client.put_items(self._shop.start_period(self._clock()))
            traffic = EpochTraffic(epoch_number, shares, hit_count=self._run_sessions())
            epoch_number, shares = self._start_epoch()
            yield traffic

    def _start_epoch(self) -> tuple[int, SharesByArm]:
        epoch = self._client.call("POST", "/admin/epochs", {"settle": True}, timeout=None)
        return epoch["epoch"], epoch["shares"]

    def _run_sessions(self) -> int:
        """Return the number of hits."""
        shop = self._shop
        shoppers = shop.draw_shoppers(SESSIONS_PER_EPOCH)
        first_products = [shop.browse_catalogue(shopper, session=[]) for shopper in shoppers]
        self._client.feedback(map(shop.build_click, shoppers, first_products, strict=True))

        user_ids = [shop.user_ids[shopper] for shopper in shoppers]
        with ThreadPoolExecutor(CONNECTION_COUNT) as pool:
            replies = list(pool.map(partial(self._client.recommend, n=LIST_LENGTH), user_ids))

        clicks: list[FeedbackEvent] = []
        for shopper, first_product, reply in zip(shoppers, first_products, replies, strict=True):
            shown = np.array([self._products[item["item_id"]] for item in reply["items"]], int)
            product = shop.choose_from_list(shopper, [first_product], shown)
            if product is not None:
                click = shop.build_click(shopper, product)
                clicks.append(click | {"recommendation_id": reply["recommendation_id"]})
        self._client.feedback(clicks)
        return len(clicks)
