"""How one epoch's traffic is divided among the arms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from armlane.common.array_types import FloatArray
from armlane.data.context import ALL_KEYS, get_segment
from armlane.lifecycle.cases import ALLOCATORS_BY_CASE, BANDIT_CASES, AllocationInputs
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.stats.arm_statistics import SegmentStatistics
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import HIT_METRIC, RewardMetric


@dataclass(frozen=True, kw_only=True)
class Allocation:
    epoch: int
    shares: dict[str, float]
    """By arm. The order matters: it maps each user's hash to an arm."""
    segment_by: list[str] = field(default_factory=list)
    """The context keys that define the segments."""
    segment_shares: dict[str, dict[str, float]] = field(default_factory=dict)
    """The segments that do not use `shares`."""
    incumbent: str
    incumbent_since: int
    """The epoch in which `incumbent` was promoted."""
    reason: str
    """An explanation of the shares, for administrators."""

    def get_segment(self, context: str) -> str:
        return get_segment(context, self.segment_by)

    def get_shares(self, segment: str) -> dict[str, float]:
        return self.segment_shares.get(segment, self.shares)


def allocate(
    routing: RoutingConfig,
    *,
    epoch: int,
    previous: Allocation | None = None,
    counts: Iterable[ArmCounts] = (),
    metric: RewardMetric = HIT_METRIC,
    held_out_hits: Mapping[str, float] | None = None,
    experiment_first_epoch: int = 0,
) -> Allocation:
    """Return the allocation of `epoch` under `routing.case`.

    Case 1 reads `held_out_hits`, by arm. The others read `metric` in the `counts` of past epochs.
    """
    arms = routing.get_competing_arms()
    incumbent = arms[0]
    incumbent_since = epoch
    if previous is not None and previous.incumbent in arms:
        incumbent = previous.incumbent
        incumbent_since = previous.incumbent_since

    segment_statistics = SegmentStatistics.from_counts(counts, arms, metric)
    inputs = AllocationInputs(
        routing=routing,
        arms=arms,
        segment_statistics=segment_statistics,
        statistics=segment_statistics.pool_segments(),
        segment_by=_resolve_segment_by(routing),
        incumbent=arms.index(incumbent),
        incumbent_since=incumbent_since,
        experiment_first_epoch=experiment_first_epoch,
        held_out_hits=held_out_hits or {},
    )
    result = ALLOCATORS_BY_CASE[routing.case](inputs)

    reason = result.reason
    if result.segment_shares:
        reason += f"; {len(result.segment_shares)} segments have their own shares"
    return Allocation(
        epoch=epoch,
        shares=_label_shares(arms, result.shares),
        segment_by=inputs.segment_by,
        segment_shares={
            segment: _label_shares(arms, shares)
            for segment, shares in result.segment_shares.items()
        },
        incumbent=arms[result.incumbent],
        incumbent_since=incumbent_since if result.incumbent == inputs.incumbent else epoch,
        reason=reason,
    )


def _resolve_segment_by(routing: RoutingConfig) -> list[str]:
    if routing.case not in BANDIT_CASES:
        return []
    if not routing.segment_by and routing.bandits.get_bandit(routing.bandit).is_contextual:
        return [ALL_KEYS]
    return routing.segment_by


def _label_shares(arms: list[str], shares: FloatArray) -> dict[str, float]:
    return dict(zip(arms, shares.tolist(), strict=True))
