"""The default cap on one user's value in an experiment whose reward is money."""

from collections.abc import Sequence

import numpy as np

from armlane.data.limits import MAX_EVENT_VALUE

VALUE_CAP_QUANTILE = 0.99
MIN_BUYER_COUNT = 20
DEFAULT_VALUE_CAP = 1000.0


def choose_value_cap(buyer_totals: Sequence[float]) -> float:
    """Return a cap that few of `buyer_totals` exceed. They must predate the experiment.

    A few buyers say little about the largest orders, so they can only raise the default.
    """
    if len(buyer_totals) < MIN_BUYER_COUNT:
        cap = max([DEFAULT_VALUE_CAP, *buyer_totals])
    else:
        cap = float(np.quantile(buyer_totals, VALUE_CAP_QUANTILE, method="higher"))
    return min(cap, MAX_EVENT_VALUE)
