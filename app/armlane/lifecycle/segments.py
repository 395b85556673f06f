"""Separate shares for each segment, to the extent that the segments are shown to differ."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from armlane.bandits import Bandit
from armlane.bandits.base import apply_floor
from armlane.common.array_types import FloatArray, IntArray
from armlane.data.context import get_segment, split_features
from armlane.stats.arm_statistics import SegmentStatistics
from armlane.stats.numerics import safe_divide

MAX_SEGMENTS = 100
"""This many of the busiest segments get their own shares. As many again are counted separately,
so that they can become one of the busiest."""
TRAFFIC_DISCOUNT = 0.9
"""The weight of an epoch's traffic relative to the next epoch's, in finding the busiest."""
MIN_SHARE = 0.02
"""Applies under every bandit: an arm that a segment never gets cannot be judged for all users."""
HETEROGENEITY_P_THRESHOLD = 0.2
"""Below this p-value, the segments' own shares start to replace the common shares."""
MAX_MEMORY_MULTIPLIER = 4
MIN_EXPECTED_REWARD = 1
"""Cells of the contingency table with a lower expectation are omitted from the test."""
FITTING_ITERATION_COUNT = 30


def allocate_segments(
    bandit: Bandit,
    statistics: SegmentStatistics,
    segment_by: Sequence[str],
    common_shares: FloatArray,
) -> dict[str, FloatArray]:
    """Return the shares of the segments that should not use `common_shares`.

    There are none until the segments differ, because the common shares learn from all traffic.
    """
    p_value = compute_homogeneity_p_value(statistics)
    segment_weight = 1 - min(1, p_value / HETEROGENEITY_P_THRESHOLD)
    # Counts from an earlier value of `segment_by` may have segments that no request can match.
    segments = [
        segment
        for segment in statistics.rank_segments(TRAFFIC_DISCOUNT)
        if segment and get_segment(segment, segment_by) == segment
    ]
    if not segment_weight or not segments:
        return {}

    # A segment has a fraction of the traffic, so it needs a longer memory for the same precision.
    memory_multiplier = min(len(segments), MAX_MEMORY_MULTIPLIER)
    segment_discount = bandit.discount ** (1 / memory_multiplier)
    segment_bandit = bandit.model_copy(update={"discount": segment_discount})
    segment_shares = segment_bandit.allocate_segment_shares(
        {segment: statistics.select_segment(segment) for segment in segments[:MAX_SEGMENTS]}
    )
    common_component = (1 - segment_weight) * common_shares
    return {
        segment: ensure_minimum_share(segment_weight * shares + common_component)
        for segment, shares in segment_shares.items()
    }


def ensure_minimum_share(shares: FloatArray) -> FloatArray:
    """Apply `MIN_SHARE`, unless `shares` already meets it to within rounding error."""
    if shares.min() >= MIN_SHARE - 1e-12:
        return shares
    return apply_floor(shares, MIN_SHARE)


def compute_homogeneity_p_value(statistics: SegmentStatistics) -> float:
    """Test the null hypothesis that each arm's lift is the same in every segment.

    Pearson's test runs once for each way of grouping the segments, with a Bonferroni correction.
    """
    is_segmented = statistics.segment_indices > 0
    segment_indices = statistics.segment_indices[is_segmented]
    rewards = statistics.strata.reward_sums[is_segmented]
    expected_rewards = _fit_expected_rewards(statistics.strata.user_counts[is_segmented], rewards)

    groupings = _list_groupings(statistics.segment_names)
    p_value = 1.0
    for labels in groupings:
        _, segment_groups = np.unique(labels, return_inverse=True)
        stratum_groups = segment_groups[segment_indices]
        observed = _sum_by_group(rewards, stratum_groups, group_count=len(labels))
        expected = _sum_by_group(expected_rewards, stratum_groups, group_count=len(labels))
        p_value = min(p_value, len(groupings) * _compute_pearson_p_value(observed, expected))
    return p_value


def _fit_expected_rewards(user_counts: FloatArray, rewards: FloatArray) -> FloatArray:
    """Fit a base rate for each stratum and a lift for each arm, by iterative proportional fitting.

    All arrays have shape (strata, arms).
    """
    lifts: FloatArray = np.ones(user_counts.shape[1])
    for _ in range(FITTING_ITERATION_COUNT):
        base_rates = safe_divide(rewards.sum(axis=1), user_counts @ lifts, default=0)
        lifts = safe_divide(rewards.sum(axis=0), base_rates @ user_counts, default=0)
    return user_counts * np.outer(base_rates, lifts)


def _list_groupings(segments: list[str]) -> list[list[str]]:
    """Return group labels for `segments`: by each context key, and by all keys together."""
    contexts = [
        dict(feature.split("=", 1) for feature in split_features(segment)) for segment in segments
    ]
    keys = {key for context in contexts for key in context}
    groupings = [[context.get(key, "") for context in contexts] for key in keys]
    if len(keys) > 1:
        groupings.append(segments)
    return groupings


def _sum_by_group(array: FloatArray, groups: IntArray, group_count: int) -> FloatArray:
    sums = np.zeros((group_count, array.shape[1]))
    np.add.at(sums, groups, array)
    return sums


def _compute_pearson_p_value(observed: FloatArray, expected: FloatArray) -> float:
    """Both tables have shape (groups, arms). Returns 1 if too few cells can be tested."""
    is_tested = expected >= MIN_EXPECTED_REWARD
    group_count = is_tested.any(axis=1).sum()
    arm_count = is_tested.any(axis=0).sum()
    degrees_of_freedom = is_tested.sum() - group_count - arm_count + 1
    if not is_tested.any() or degrees_of_freedom <= 0:
        return 1.0
    chi_squared = ((observed - expected)[is_tested] ** 2 / expected[is_tested]).sum()
    return float(chdtrc(degrees_of_freedom, chi_squared))
