"""Each arm's mean reward under any metric, adjusted for changing shares."""

from collections.abc import Sequence

from armlane.lifecycle.count_summary import CountSummary
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import MetricStatistics, RewardMetric

MIN_REWARD = 1e-9
"""A lower total is the rounding error of purchases that were all refunded."""


def sum_metric(counts: Sequence[ArmCounts], arm: str, metric: RewardMetric) -> MetricStatistics:
    return sum(
        (row.get_metric(metric.name) for row in counts if row.arm == arm), MetricStatistics()
    )


def estimate_rates(
    summary: CountSummary, arms: Sequence[str], metric: RewardMetric
) -> dict[str, float]:
    """Return, in the metric's own unit, the mean reward of each of `arms` that has users.

    It is the mean had the arm served all users. The arms keep their within-epoch ratios to the
    one with the highest total reward, and together explain the observed reward. An arm that
    cannot be compared with that one gets the plain mean of its own users.
    """
    all_totals = {arm: sum_metric(summary.counts, arm, metric) for arm in arms}
    totals = {arm: statistics for arm, statistics in all_totals.items() if statistics.count}
    means = {arm: max(0.0, each.sum) / each.count for arm, each in totals.items()}
    if ratios := _estimate_ratios(summary, totals, metric):
        reward = sum(totals[arm].sum for arm in ratios)
        reference_mean = reward / sum(ratio * totals[arm].count for arm, ratio in ratios.items())
        means |= {arm: ratio * reference_mean for arm, ratio in ratios.items()}
    return {arm: metric.unscale_reward(mean) for arm, mean in means.items()}


def _estimate_ratios(
    summary: CountSummary, totals: dict[str, MetricStatistics], metric: RewardMetric
) -> dict[str, float]:
    """Return the within-epoch ratios to the arm with the highest total, where they are known."""
    arms = sorted(totals, key=lambda arm: totals[arm].sum, reverse=True)
    rewards = summary.evidence.select_sums(arms, metric).reward_sums
    return {
        arm: max(0.0, float(rewards[index, 0] / rewards[0, index]))
        for index, arm in enumerate(arms)
        if rewards[0, index] > MIN_REWARD
    }
