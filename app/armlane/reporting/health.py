"""Checks that the report's figures can be trusted, and that each arm is really serving."""

from collections.abc import Mapping, Sequence

from armlane.data.events import AttributionCounts
from armlane.data.impressions import INTERLEAVED_ARM
from armlane.lifecycle.plan import Plan
from armlane.reporting.schemas import Check
from armlane.stats.arm_statistics import SegmentStatistics
from armlane.stats.counts import ArmCounts, Totals
from armlane.stats.sample_ratio import compute_sample_ratio_p_value

SAMPLE_RATIO_P_THRESHOLD = 0.001
RECENT_EPOCH_COUNT = 24
RECENT_EVENT_COUNT = 10_000
MIN_SAMPLE_SIZE = 20
MAX_FALLBACK_FRACTION = 0.5
MAX_UNMATCHED_FRACTION = 0.1
TRAINING_GRACE_SECONDS = 60


def check_sample_ratio(counts: Sequence[ArmCounts], arms: Sequence[str]) -> Check:
    strata = SegmentStatistics.from_counts(counts, arms).strata
    p_value = compute_sample_ratio_p_value(strata)
    used_arm_count = (strata.user_counts.sum(axis=0) >= MIN_SAMPLE_SIZE).sum()
    problems = []
    if p_value < SAMPLE_RATIO_P_THRESHOLD:
        problems.append(
            f"The arms' user counts do not match their shares (p = {p_value:.1g}). "
            "Some impressions may not have been logged."
        )
    elif used_arm_count < 2:
        detail = "too few users to compare the arms' user counts with their shares."
        return create_check_without_data("sample_ratio", detail)
    return create_check("sample_ratio", problems, "The arms' user counts match their shares.")


def check_fallbacks(counts: Sequence[ArmCounts], plan: Plan) -> Check:
    recent_counts = [row for row in counts if row.epoch > plan.epoch - RECENT_EPOCH_COUNT]
    fallback_fractions = {}
    for arm in [*plan.allocation.shares, INTERLEAVED_ARM]:
        totals = Totals.from_counts(recent_counts, arm)
        if totals.served >= MIN_SAMPLE_SIZE:
            fallback_fractions[arm] = totals.fallbacks / totals.served
    if not fallback_fractions:
        return create_check_without_data("fallbacks", "too few recent lists to check fallbacks.")
    affected_arms = [
        f"{arm} ({fraction:.0%})"
        for arm, fraction in fallback_fractions.items()
        if fraction > MAX_FALLBACK_FRACTION
    ]
    problems = []
    if affected_arms:
        problems.append(
            f"The fallback filled most of the recent lists of {', '.join(affected_arms)}."
        )
    return create_check("fallbacks", problems, "Each arm fills most of its own lists.")


def check_models(failures: Mapping[str, str], age_seconds: float, epoch_seconds: float) -> Check:
    """`age_seconds` is the time since training. It is ignored if `epoch_seconds` is 0."""
    problems = [f"The fit of {arm} failed: {failure}." for arm, failure in failures.items()]
    if epoch_seconds and age_seconds > 2 * epoch_seconds + TRAINING_GRACE_SECONDS:
        problems.append(f"The arms have not been retrained for {age_seconds / 3600:.1f} hours.")
    return create_check("models", problems, "The models are up to date.")


def check_attribution(recent: AttributionCounts, impression_count: int) -> Check:
    problems = []
    with_id_count = recent.with_recommendation_id_count
    unmatched_fraction = recent.unmatched_count / max(1, with_id_count)
    has_traffic = min(impression_count, recent.event_count) >= MIN_SAMPLE_SIZE
    if with_id_count >= MIN_SAMPLE_SIZE and unmatched_fraction > MAX_UNMATCHED_FRACTION:
        problems.append(
            f"{unmatched_fraction:.0%} of the recent events with a recommendation_id match no "
            "impression. Check their user_id and item_id, and attribution_seconds."
        )
    elif has_traffic and not recent.attributed_count:
        problems.append(
            "No recent event was attributed to an impression. "
            "Send recommendation_id with each click."
        )
    elif not has_traffic:
        detail = "too few impressions or events to check attribution."
        return create_check_without_data("attribution", detail)
    return create_check("attribution", problems, "Feedback is attributed to its impressions.")


def create_check(name: str, problems: Sequence[str], passing_detail: str = "") -> Check:
    return Check(name=name, ok=not problems, detail=" ".join(problems) or passing_detail)


def create_check_without_data(name: str, detail: str) -> Check:
    return Check(name=name, ok=True, has_data=False, detail=f"No data: {detail}")
