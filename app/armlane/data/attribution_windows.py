"""How long after an impression an event can be attributed to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

MAX_ATTRIBUTION_SECONDS = 90 * 86400
ORDER_EVENT_TYPES = frozenset({"purchase", "refund"})
"""The event types that have the purchase window."""


@dataclass(frozen=True, kw_only=True)
class AttributionWindows:
    default_seconds: float
    seconds_by_placement: Mapping[str, float] = field(default_factory=dict)
    purchase_seconds: float = 0
    """It applies only where it is longer than the placement's window."""
    grace_seconds: float = 0
    """How long after a window has ended an event that is dated inside it can be delivered."""

    def get_window_seconds(self, placement: str, event_type: str) -> float:
        seconds = self.seconds_by_placement.get(placement, self.default_seconds)
        return max(seconds, self.purchase_seconds) if event_type in ORDER_EVENT_TYPES else seconds

    def get_longest_window_seconds(self, event_type: str) -> float:
        """Return the maximum over all placements."""
        seconds = max((self.default_seconds, *self.seconds_by_placement.values()))
        return max(seconds, self.purchase_seconds) if event_type in ORDER_EVENT_TYPES else seconds

    def get_closing_seconds(self, placement: str) -> float:
        """Return the age after which an impression gets no more events of any type."""
        return self.get_window_seconds(placement, "purchase") + self.grace_seconds
