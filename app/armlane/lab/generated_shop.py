"""The demo's shop: generated products, and a model of what its shoppers click.

A click depends on the shopper's taste, on the previous product of the session, on what is
trending and on how new the product is.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import FloatArray, IntArray
from armlane.lab.product_pictures import draw_product_picture
from armlane.schemas import FeedbackEvent, ItemEdit

NOUNS_BY_DEPARTMENT = {
    "Camping": ["lantern", "tent", "stove", "hammock", "flask", "backpack", "compass", "mat"],
    "Kitchen": ["kettle", "skillet", "teapot", "grinder", "apron", "whisk", "carafe", "ladle"],
    "Garden": ["trowel", "planter", "trellis", "bench", "hose", "shears", "birdhouse", "rake"],
    "Office": ["notebook", "desk lamp", "pen", "satchel", "stapler", "planner", "tray", "chair"],
    "Cycling": ["helmet", "pannier", "bell", "saddle", "pump", "jersey", "lock", "gloves"],
    "Music": ["turntable", "ukulele", "speaker", "metronome", "drum", "amp", "stand", "strap"],
}
STYLES = ["Classic", "Compact", "Deluxe", "Handmade", "Nordic", "Rugged", "Vintage", "Eco"]
SHOPPER_COUNT = 1500
INITIAL_PRODUCT_COUNT = 300
ARRIVALS_PER_PERIOD = 3
TRENDS_PER_PERIOD = 2

HISTORY_DAYS = 14
SESSIONS_PER_DAY = 250
CLICKS_PER_SESSION = 4
SECONDS_BETWEEN_CLICKS = 30
DAY_SECONDS = 86_400

# Utilities, on the scale of a logit.
FAVOURITE_DEPARTMENT_UTILITY = 1.5
FAVOURITE_STYLE_UTILITY = 1.0
SESSION_DEPARTMENT_UTILITY = 2.5
SESSION_STYLE_UTILITY = 1.5
TREND_UTILITY = 4.0
ARRIVAL_UTILITY = 2.0
NO_CLICK_UTILITY = 7.5
BASE_UTILITY_DEVIATION = 0.6
INTEREST_DECAY = 0.6
"""The fraction of a trend's or an arrival's utility that remains after a period."""


class Product(NamedTuple):
    style: str
    department: str
    noun: str

    @property
    def title(self) -> str:
        return f"{self.style} {self.noun}"

    @property
    def item_id(self) -> str:
        return self.title.lower().replace(" ", "-")

    @property
    def properties(self) -> dict[str, str | float]:
        """The style sets the picture's colour, and with the noun the price."""
        style_index = STYLES.index(self.style)
        noun_index = NOUNS_BY_DEPARTMENT[self.department].index(self.noun)
        return {
            "style": self.style,
            "price": 9.5 + 8 * noun_index + 3 * style_index,
            "image": draw_product_picture(self.department, 360 * style_index / len(STYLES)),
        }


class GeneratedShop:
    """Time advances in periods: a day of the history, or an epoch of the demo.

    Products are indexed in the order of their publication.
    """

    def __init__(self, rng: Generator) -> None:
        products = [
            Product(style=style, department=department, noun=noun)
            for style in STYLES
            for department, nouns in NOUNS_BY_DEPARTMENT.items()
            for noun in nouns
        ]
        self.products = [products[index] for index in rng.permutation(len(products))]
        self.user_ids = [f"shopper-{number}" for number in range(1, SHOPPER_COUNT + 1)]
        self._rng = rng
        self._departments = np.array([product.department for product in self.products])
        self._styles = np.array([product.style for product in self.products])
        self._favourite_departments = rng.choice(self._departments, SHOPPER_COUNT)
        self._favourite_styles = rng.choice(self._styles, SHOPPER_COUNT)
        self._base_utilities = rng.normal(0, BASE_UTILITY_DEVIATION, len(products))
        self._transient_utilities = np.zeros(len(products))
        self._published_count = 0

    def generate_history(self, now: float) -> tuple[list[ItemEdit], list[FeedbackEvent]]:
        """Return the catalogue and the clicks of the `HISTORY_DAYS` days before `now`."""
        start = now - HISTORY_DAYS * DAY_SECONDS
        items = self._publish_products(INITIAL_PRODUCT_COUNT, start)
        events: list[FeedbackEvent] = []
        for day_start in np.arange(start, now, DAY_SECONDS).tolist():
            items += self.start_period(day_start)
            latest_start = day_start + DAY_SECONDS - CLICKS_PER_SESSION * SECONDS_BETWEEN_CLICKS
            for session_start in self._rng.uniform(day_start, latest_start, SESSIONS_PER_DAY):
                events += self._generate_session(float(session_start))
        return items, events

    def start_period(self, now: float) -> list[ItemEdit]:
        """Start new trends, and return the products that arrive."""
        self._transient_utilities *= INTEREST_DECAY
        trending_products = self._rng.integers(self._published_count, size=TRENDS_PER_PERIOD)
        self._transient_utilities[trending_products] = TREND_UTILITY
        first_arrival = self._published_count
        arrivals = self._publish_products(ARRIVALS_PER_PERIOD, now)
        self._transient_utilities[first_arrival : self._published_count] = ARRIVAL_UTILITY
        return arrivals

    def draw_shoppers(self, count: int) -> list[int]:
        return list(map(int, self._rng.choice(SHOPPER_COUNT, count, replace=False)))

    def browse_catalogue(self, shopper: int, session: list[int]) -> int:
        """Return the product that `shopper` opens unaided, after the products in `session`."""
        return self._draw_by_utility(self._get_utilities(shopper, session))

    def choose_from_list(self, shopper: int, session: list[int], shown: IntArray) -> int | None:
        """Return the product of `shown` that `shopper` clicks, if any."""
        utilities = np.append(self._get_utilities(shopper, session)[shown], NO_CLICK_UTILITY)
        position = self._draw_by_utility(utilities)
        return int(shown[position]) if position < len(shown) else None

    def build_click(self, shopper: int, product: int) -> FeedbackEvent:
        return FeedbackEvent(user_id=self.user_ids[shopper], item_id=self.products[product].item_id)

    def _publish_products(self, count: int, now: float) -> list[ItemEdit]:
        products = self.products[self._published_count : self._published_count + count]
        self._published_count += len(products)
        return [
            ItemEdit(
                item_id=product.item_id,
                title=product.title,
                categories=[product.department],
                properties=product.properties,
                published_at=now,
            )
            for product in products
        ]

    def _generate_session(self, start: float) -> Iterator[FeedbackEvent]:
        [shopper] = self.draw_shoppers(1)
        session: list[int] = []
        for step in range(CLICKS_PER_SESSION):
            session.append(self.browse_catalogue(shopper, session))
            timestamp = start + step * SECONDS_BETWEEN_CLICKS
            yield self.build_click(shopper, session[-1]) | {"timestamp": timestamp}

    def _get_utilities(self, shopper: int, session: list[int]) -> FloatArray:
        utilities = self._base_utilities + self._transient_utilities
        is_favourite_department = self._departments == self._favourite_departments[shopper]
        utilities[is_favourite_department] += FAVOURITE_DEPARTMENT_UTILITY
        utilities[self._styles == self._favourite_styles[shopper]] += FAVOURITE_STYLE_UTILITY
        if session:
            previous_product = self.products[session[-1]]
            is_same_department = self._departments == previous_product.department
            utilities[is_same_department] += SESSION_DEPARTMENT_UTILITY
            utilities[self._styles == previous_product.style] += SESSION_STYLE_UTILITY
        utilities[session] = -np.inf
        utilities[self._published_count :] = -np.inf
        return utilities

    def _draw_by_utility(self, utilities: FloatArray) -> int:
        """Adding Gumbel noise and taking the maximum samples from the softmax of `utilities`."""
        return int(np.argmax(utilities + self._rng.gumbel(size=len(utilities))))
