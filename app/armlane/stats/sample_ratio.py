"""The test for sample ratio mismatch: whether users were assigned according to the shares."""

import numpy as np
from scipy.special import chdtrc

from armlane.stats.arm_statistics import ArmStatistics

MIN_VARIANCE = 5
"""An arm whose user count has a lower variance is omitted: the normal approximation fails."""
MIN_EIGENVALUE = 1
"""Directions with a lower variance are fixed by the totals, and are not degrees of freedom."""


def compute_sample_ratio_p_value(statistics: ArmStatistics) -> float:
    """Return the p-value of a chi-squared test of each arm's total user count.

    Each row is a multinomial sample with its own shares, so the covariances of the rows add up.
    With one row this is Pearson's test.
    """
    expected_counts = statistics.user_counts.sum(axis=1, keepdims=True) * statistics.shares
    covariance = np.diag(expected_counts.sum(axis=0)) - statistics.shares.T @ expected_counts
    is_tested = covariance.diagonal() >= MIN_VARIANCE
    if not is_tested.any():
        return 1.0

    deviations = (statistics.user_counts - expected_counts).sum(axis=0)[is_tested]
    eigenvalues, eigenvectors = np.linalg.eigh(covariance[is_tested][:, is_tested])
    components = deviations @ eigenvectors
    is_free = eigenvalues >= MIN_EIGENVALUE
    chi_squared = (components[is_free] ** 2 / eigenvalues[is_free]).sum()
    return float(chdtrc(is_free.sum(), chi_squared))
