"""Array arithmetic shared by the statistics and the bandits."""

import numpy as np

from armlane.common.array_types import FloatArray


def safe_divide(
    numerator: FloatArray, denominator: FloatArray, default: float = np.nan
) -> FloatArray:
    """Divide elementwise, giving `default` wherever `denominator` is not positive."""
    quotient = np.full(numerator.shape, default, dtype=float)
    np.divide(numerator, denominator, out=quotient, where=denominator > 0)
    return quotient
