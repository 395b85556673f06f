"""Round values for the ticks of an axis."""

from math import ceil, floor, log10

MAX_STEP_COUNT = 5
STEP_MULTIPLIERS = (1, 2, 5, 10)
MIN_SPAN = 1e-4
MIN_RELATIVE_SPAN = 1e-3
"""The two minimum spans give a constant series an axis with distinct labels."""


def choose_tick_values(lowest: float, highest: float, min_step: float = 0) -> list[float]:
    """Return two to seven evenly spaced round values that cover `lowest` to `highest`."""
    span = max(highest - lowest, abs(highest) * MIN_RELATIVE_SPAN, MIN_SPAN)
    step = max(min_step, _choose_step(span))
    # Rounding keeps floating-point error from adding a tick or lengthening a label.
    first_multiple = floor(round(lowest / step, 6))
    last_multiple = max(ceil(round(highest / step, 6)), first_multiple + 1)
    return [round(multiple * step, 12) for multiple in range(first_multiple, last_multiple + 1)]


def _choose_step(span: float) -> float:
    power_of_ten = 10.0 ** floor(log10(span / MAX_STEP_COUNT))
    steps = (power_of_ten * multiplier for multiplier in STEP_MULTIPLIERS)
    return next(step for step in steps if span / step <= MAX_STEP_COUNT)
