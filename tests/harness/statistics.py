"""Factories for counts and statistics."""

from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.counts import ArmCounts


def make_counts(arms, *epochs):
    """Each of `epochs` has one (user count, hit count) pair for each arm. Shares follow users."""
    counts = []
    for epoch, pairs in enumerate(epochs, start=1):
        total_user_count = sum(user_count for user_count, _ in pairs)
        for arm, (user_count, hit_count) in zip(arms, pairs, strict=True):
            row = ArmCounts.from_user_hits(
                epoch=epoch,
                arm=arm,
                share=user_count / max(1, total_user_count),
                user_count=user_count,
                hit_count=hit_count,
            )
            counts.append(row)
    return counts


def make_statistics(*epochs):
    """Return the ArmStatistics of `epochs`, as `make_counts` takes them. No epochs mean 3 arms."""
    arm_count = len(epochs[0]) if epochs else 3
    arms = [f"arm{index}" for index in range(arm_count)]
    return ArmStatistics.from_counts(make_counts(arms, *epochs), arms)


def make_segment_counts(segment, arm, *, share, user_count, hit_rate, epoch=1):
    return ArmCounts.from_user_hits(
        epoch=epoch,
        arm=arm,
        share=share,
        user_count=user_count,
        hit_count=round(user_count * hit_rate),
        segment=segment,
    )
