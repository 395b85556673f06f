"""The service's sequential test with its default settings, for generated experiments."""

from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.pairwise_sums import PairwiseSums
from armlane.stats.sequential_test import SequentialTest

SIGNIFICANCE = 0.05
EQUIVALENCE_MARGIN = 0.05


def create_test(
    statistics: ArmStatistics,
    sums: PairwiseSums | None = None,
    significance: float = SIGNIFICANCE,
) -> SequentialTest:
    """Return a test of the arms that have had users. Running `sums` save adding up every row."""
    return SequentialTest(
        statistics=statistics,
        past_sums=sums,
        contenders=statistics.user_counts.any(axis=0).nonzero()[0].tolist(),
        significance=significance,
        margin=EQUIVALENCE_MARGIN,
    )
