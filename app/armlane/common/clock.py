"""Time: the injectable clock, and conversion of its timestamps."""

from collections.abc import Callable
from datetime import UTC, datetime

type Clock = Callable[[], float]
"""Returns the current Unix time in seconds, like `time.time`."""


def convert_to_datetime(timestamp: float) -> datetime:
    """Return the Unix time `timestamp` as a datetime in UTC."""
    return datetime.fromtimestamp(timestamp, UTC)
