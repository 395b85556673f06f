"""The four lifecycle cases. Each selects an incumbent and the next epoch's shares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from armlane.common.array_types import FloatArray
from armlane.lifecycle.routing_config import (
    AB_TEST_CASE,
    BANDIT_AB_TEST_CASE,
    FULL_BANDIT_CASE,
    OFFLINE_EVALUATION_CASE,
    RoutingConfig,
)
from armlane.lifecycle.segments import allocate_segments, ensure_minimum_share
from armlane.stats.arm_statistics import ArmStatistics, SegmentStatistics
from armlane.stats.e_values import PairwiseTest
from armlane.stats.sequential_test import SequentialTest

SIGNIFICANCE_MARGIN = 0.5
"""The bandit explores a little past the verdict, whose evidence it knows only approximately."""


@dataclass(frozen=True, kw_only=True)
class AllocationInputs:
    """What is known when an epoch ends. Arms are identified by their index in `arms`."""

    routing: RoutingConfig
    arms: list[str]
    segment_statistics: SegmentStatistics
    statistics: ArmStatistics
    """Pooled over segments."""
    segment_by: list[str]
    incumbent: int
    incumbent_since: int
    experiment_first_epoch: int
    held_out_hits: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class AllocationResult:
    incumbent: int
    shares: FloatArray
    segment_shares: Mapping[str, FloatArray] = field(default_factory=dict)
    reason: str


class _Proposal(NamedTuple):
    """Shares for the traffic that is under test, and the hit rates that they are based on."""

    shares: FloatArray
    segment_shares: Mapping[str, FloatArray]
    hit_rates: FloatArray


class _Selection(NamedTuple):
    arm: int
    justification: str


def allocate_by_offline_evaluation(inputs: AllocationInputs) -> AllocationResult:
    """Give all traffic to the arm with the most held-out hits."""
    hits = np.array([inputs.held_out_hits.get(arm, 0) for arm in inputs.arms], float)
    best_arm = _select_best_arm(inputs, hits)
    scores = ", ".join(f"{arm} {count:.0f}" for arm, count in zip(inputs.arms, hits, strict=True))
    return AllocationResult(
        incumbent=best_arm,
        shares=_allocate_all_to(inputs, best_arm),
        reason=f"{_describe_promotion(inputs, best_arm)}: held-out hits {scores}",
    )


def allocate_by_ab_test(inputs: AllocationInputs) -> AllocationResult:
    """Split `traffic_fraction` evenly, and give the rest to the incumbent."""
    statistics = inputs.statistics
    last_epoch_statistics = statistics.select_since(int(statistics.epochs.max(initial=0)))
    even_split = _Proposal(
        shares=np.full(len(inputs.arms), 1 / len(inputs.arms)),
        segment_shares={},
        hit_rates=last_epoch_statistics.get_mean_rewards(),
    )
    return _allocate_test_traffic(inputs, even_split)


def allocate_by_bandit_ab_test(inputs: AllocationInputs) -> AllocationResult:
    """Let the bandit split `traffic_fraction`, and give the rest to the incumbent."""
    return _allocate_test_traffic(inputs, _run_bandit(inputs))


def allocate_by_full_bandit(inputs: AllocationInputs) -> AllocationResult:
    """Let the bandit split all traffic."""
    proposal = _run_bandit(inputs)
    hit_rates = _describe_hit_rates(inputs, proposal.hit_rates)
    return AllocationResult(
        incumbent=_select_best_arm(inputs, proposal.hit_rates),
        shares=proposal.shares,
        segment_shares=proposal.segment_shares,
        reason=f"{inputs.routing.bandit} shares the traffic: {hit_rates}",
    )


ALLOCATORS_BY_CASE: dict[int, Callable[[AllocationInputs], AllocationResult]] = {
    OFFLINE_EVALUATION_CASE: allocate_by_offline_evaluation,
    AB_TEST_CASE: allocate_by_ab_test,
    BANDIT_AB_TEST_CASE: allocate_by_bandit_ab_test,
    FULL_BANDIT_CASE: allocate_by_full_bandit,
}
BANDIT_CASES = (BANDIT_AB_TEST_CASE, FULL_BANDIT_CASE)


def _run_bandit(inputs: AllocationInputs) -> _Proposal:
    bandit = inputs.routing.bandits.get_bandit(inputs.routing.bandit)
    test = SequentialTest(
        statistics=inputs.statistics.select_since(inputs.experiment_first_epoch),
        contenders=list(range(len(inputs.arms))),
        significance=inputs.routing.significance * SIGNIFICANCE_MARGIN,
        margin=0,
    )
    shares = bandit.allocate_experiment_shares(inputs.statistics, test)
    hit_rates = bandit.estimate_rewards(inputs.statistics)
    if not inputs.segment_by:
        return _Proposal(shares=shares, segment_shares={}, hit_rates=hit_rates)
    segment_shares = allocate_segments(bandit, inputs.segment_statistics, inputs.segment_by, shares)
    return _Proposal(
        shares=ensure_minimum_share(shares), segment_shares=segment_shares, hit_rates=hit_rates
    )


def _allocate_test_traffic(inputs: AllocationInputs, proposal: _Proposal) -> AllocationResult:
    """Apply `proposal` to `traffic_fraction`, and give the rest to the next incumbent."""
    if inputs.routing.promotion == "best_rate":
        selection = _select_by_hit_rate(inputs, proposal.hit_rates)
    else:
        selection = _select_by_evidence(inputs)
    test_fraction = inputs.routing.traffic_fraction
    incumbent_shares = (1 - test_fraction) * _allocate_all_to(inputs, selection.arm)
    return AllocationResult(
        incumbent=selection.arm,
        shares=test_fraction * proposal.shares + incumbent_shares,
        segment_shares={
            segment: test_fraction * shares + incumbent_shares
            for segment, shares in proposal.segment_shares.items()
        },
        reason=f"{_describe_promotion(inputs, selection.arm)}: {selection.justification}",
    )


def _select_by_hit_rate(inputs: AllocationInputs, hit_rates: FloatArray) -> _Selection:
    return _Selection(
        arm=_select_best_arm(inputs, hit_rates),
        justification=_describe_hit_rates(inputs, hit_rates),
    )


def _select_by_evidence(inputs: AllocationInputs) -> _Selection:
    """Promote the challenger with the highest e-value against the incumbent, if significant."""
    challengers = [arm for arm in range(len(inputs.arms)) if arm != inputs.incumbent]
    if not challengers:
        return _Selection(arm=inputs.incumbent, justification="there is no other arm")

    statistics = inputs.statistics.select_since(inputs.incumbent_since)
    log_e_values = {}
    for arm in challengers:
        test = PairwiseTest.from_statistics(statistics, arm, inputs.incumbent)
        log_e_values[arm] = test.compute_changepoint_log_e_value()
    best_challenger = max(challengers, key=lambda arm: (log_e_values[arm], arm))

    threshold = len(challengers) / inputs.routing.significance  # Bonferroni correction
    hit_rates = _describe_hit_rates(inputs, statistics.get_mean_rewards())
    if log_e_values[best_challenger] >= np.log(threshold):
        return _Selection(arm=best_challenger, justification=f"it is proven better; {hit_rates}")
    return _Selection(
        arm=inputs.incumbent,
        justification=(
            "no other arm is proven better yet, so keep the test running, or give it more traffic "
            f"to decide sooner; {hit_rates}"
        ),
    )


def _select_best_arm(inputs: AllocationInputs, scores: FloatArray) -> int:
    """Return the incumbent, unless another arm scores strictly higher. NaN counts as 0."""
    scores = np.nan_to_num(scores)
    if scores.max() > scores[inputs.incumbent]:
        return int(scores.argmax())
    return inputs.incumbent


def _allocate_all_to(inputs: AllocationInputs, arm: int) -> FloatArray:
    shares = np.zeros(len(inputs.arms))
    shares[arm] = 1
    return shares


def _describe_promotion(inputs: AllocationInputs, selected_arm: int) -> str:
    incumbent_name = inputs.arms[inputs.incumbent]
    if selected_arm == inputs.incumbent:
        return f"{incumbent_name} stays"
    return f"{inputs.arms[selected_arm]} replaces {incumbent_name}"


def _describe_hit_rates(inputs: AllocationInputs, hit_rates: FloatArray) -> str:
    descriptions = [
        f"{arm} {rate:.2%}"
        for arm, rate in zip(inputs.arms, hit_rates, strict=True)
        if not np.isnan(rate)
    ]
    if not descriptions:
        return "no traffic yet"
    return f"hit rates {', '.join(descriptions)}"
