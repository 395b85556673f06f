"""The fallback stage: the source that completes any list that an arm cannot."""

from typing import Literal

from armlane.arms.random import RandomModel
from armlane.arms.trending import TrendModel
from armlane.retrieval.list_builder import NamedSource

FALLBACK_SOURCE = "fallback"

type FallbackKind = Literal["trending", "popularity", "random"]

_ALL_TIME_WEIGHTS = (0.0, 0.0, 0.0, 0.0, 1.0)


def create_fallback_source(kind: FallbackKind, item_count: int) -> NamedSource:
    """Return a source that scores all `item_count` items."""
    match kind:
        case "trending":
            return NamedSource(FALLBACK_SOURCE, TrendModel())
        case "popularity":
            return NamedSource(FALLBACK_SOURCE, TrendModel(_ALL_TIME_WEIGHTS))
        case "random":
            return NamedSource(FALLBACK_SOURCE, RandomModel(item_count))
