"""The rules that turn impressions and attributed events into `ArmCounts`.

They are pure: the SQL repository applies them to tables, and `InMemoryCounter` to dictionaries.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from armlane.data.impressions import INTERLEAVED_ARM
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.routing_config import HOLDOUT_ARM, NON_HOLDOUT_ARM
from armlane.lifecycle.segments import MAX_SEGMENTS
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import (
    HIT_METRIC,
    PREFERENCE_METRIC,
    MetricStatistics,
    RewardEvent,
    RewardMetric,
)

_COMPARISON_BY_ARM = {HOLDOUT_ARM: "holdout", NON_HOLDOUT_ARM: "holdout", INTERLEAVED_ARM: "none"}
"""These names count the users of the competing arms a second time."""


class ArmRow(Protocol):
    @property
    def arm(self) -> str: ...


class AssignedRecord(ArmRow, Protocol):
    """An impression, or an event that carries the arm and context of its impression."""

    @property
    def context(self) -> str: ...


class Assignment(NamedTuple):
    segment: str
    arm: str


class RandomisationUnit(NamedTuple):
    """One randomisation that a served user went through, and so is counted in.

    A user counts once for each placement, `assignment_period` and `segment`.
    """

    assignment_period: int
    """The period's first epoch. It is negated for a holdout, to keep the two kinds apart."""
    segment: str
    arm: str
    follow_up_epochs: int


class Exposure(NamedTuple):
    """One user's state in one randomisation unit."""

    epoch: int
    """The epoch of the user's first impression, whose counts get all of the user's rewards."""
    arm: str
    metric_totals: Mapping[str, float]
    """By metric name, the unclipped total of the user's event scores. A missing total is 0."""


class MetricKey(NamedTuple):
    """Identifies one `MetricStatistics` among the counts of a placement."""

    epoch: int
    segment: str
    arm: str
    metric: str


@dataclass(frozen=True, kw_only=True)
class RewardUpdate:
    exposures: dict[str, Exposure]
    """By user id, the exposures to overwrite."""
    increments: dict[MetricKey, MetricStatistics]
    """To be added to the counts, after `resolve_counted_segment` is applied to each key."""


def group_by_assignment[Record: AssignedRecord](
    plan: Plan, records: Iterable[Record]
) -> dict[Assignment, list[Record]]:
    """Group records that were served under `plan`."""
    groups = defaultdict(list)
    for record in records:
        segment = plan.allocation.get_segment(record.context)
        groups[Assignment(segment=segment, arm=record.arm)].append(record)
    return groups


def group_compared_rows[Row: ArmRow](
    rows: Iterable[Row], get_key: Callable[[Row], Hashable]
) -> Iterable[list[Row]]:
    """Group the rows that have the same key, and whose arms are compared with one another."""
    groups = defaultdict(list)
    for row in rows:
        groups[get_key(row), _COMPARISON_BY_ARM.get(row.arm, "arms")].append(row)
    return groups.values()


def resolve_counted_segment(plan: Plan, assignment: Assignment, open_segments: Set[str]) -> str:
    """Return the segment whose counts take `assignment`.

    `open_segments` already have counts in the plan's epoch, and always include the empty one.
    Beyond `MAX_SEGMENTS`, further segments are counted as unsegmented traffic. That is unbiased,
    because they all have the common shares.
    """
    if assignment.arm == HOLDOUT_ARM:
        return ""
    allocated_segments = plan.allocation.segment_shares.keys()
    if assignment.segment in open_segments or assignment.segment in allocated_segments:
        return assignment.segment
    if len(open_segments - allocated_segments) <= MAX_SEGMENTS:
        return assignment.segment
    return ""


def create_empty_counts(plan: Plan, segment: str) -> list[ArmCounts]:
    """Return the rows that open `segment`. The empty segment also holds the holdout's rows."""
    shares = plan.allocation.get_shares(segment) if segment else plan.get_probabilities(segment)
    return [
        ArmCounts(epoch=plan.epoch, arm=arm, share=share, segment=segment)
        for arm, share in shares.items()
    ]


def count_new_users(
    plan: Plan, unit: RandomisationUnit, user_count: int
) -> dict[MetricKey, MetricStatistics]:
    """Return the increments for users who are first exposed under `plan`, whose rewards are 0."""
    exposure = Exposure(epoch=plan.epoch, arm=unit.arm, metric_totals={})
    keys = compute_rewards(plan, unit.segment, exposure)
    return dict.fromkeys(keys, MetricStatistics(count=user_count))


def compute_rewards(plan: Plan, segment: str, exposure: Exposure) -> dict[MetricKey, float]:
    """Return one user's reward in each statistic that counts them.

    `plan` is any plan of the exposure's assignment period.
    """
    totals = exposure.metric_totals
    rewards = {
        (exposure.arm, metric.name): metric.compute_reward(totals.get(metric.name, 0.0))
        for metric in _list_metrics(plan, exposure.arm)
    }
    if exposure.arm == INTERLEAVED_ARM:
        name = PREFERENCE_METRIC.name
        del rewards[INTERLEAVED_ARM, name]
        for arm, sign in get_team_signs(plan).items():
            rewards[arm, name] = PREFERENCE_METRIC.compute_reward(sign * totals.get(name, 0.0))
    return {
        MetricKey(epoch=exposure.epoch, segment=segment, arm=arm, metric=metric_name): reward
        for (arm, metric_name), reward in rewards.items()
    }


def compute_reward_changes(
    plan: Plan, segment: str, previous: Exposure, current: Exposure
) -> dict[MetricKey, MetricStatistics]:
    """Return the increments for a change in the totals of one user, who is already counted."""
    previous_rewards = compute_rewards(plan, segment, previous)
    return {
        key: MetricStatistics.from_reward_change(previous_rewards[key], reward)
        for key, reward in compute_rewards(plan, segment, current).items()
        if reward != previous_rewards[key]
    }


def add_metric_totals(exposure: Exposure, scores: Mapping[str, float]) -> Exposure:
    totals = dict(exposure.metric_totals)
    for name, score in scores.items():
        totals[name] = totals.get(name, 0.0) + score
    return exposure._replace(metric_totals=totals)


def get_team_signs(plan: Plan) -> dict[str, int]:
    """Return the `RewardEvent.team_sign` of each arm of an interleaved experiment."""
    return dict(zip(plan.config.experiment.arms or [], (1, -1), strict=True))


def get_randomisation_units(plan: Plan, assignment: Assignment) -> list[RandomisationUnit]:
    """Return the units in which a user with `assignment` counts: the experiment, the holdout."""
    config = plan.config
    is_held_out = assignment.arm == HOLDOUT_ARM
    # Under a pin, users are served neither by their sticky arms nor by both interleaved arms.
    experiment = config.experiment
    is_suspended = config.pinned_arm and (experiment.sticky or experiment.is_interleaved)
    units = []
    if not is_held_out and not is_suspended:
        experiment_unit = RandomisationUnit(
            assignment_period=plan.assignment_period,
            segment=assignment.segment,
            arm=assignment.arm,
            follow_up_epochs=experiment.follow_up_epochs,
        )
        units.append(experiment_unit)
    if config.holdout and not config.pinned_arm:
        holdout_unit = RandomisationUnit(
            assignment_period=-config.holdout.first_epoch,
            segment="",
            arm=HOLDOUT_ARM if is_held_out else NON_HOLDOUT_ARM,
            follow_up_epochs=config.holdout.follow_up_epochs,
        )
        units.append(holdout_unit)
    return units


def compute_reward_update(
    plan: Plan,
    unit: RandomisationUnit,
    exposures: Mapping[str, Exposure],
    events: Mapping[str, list[RewardEvent]],
    *,
    is_attributed: bool,
    first_followed_epoch: int,
) -> RewardUpdate:
    """Credit `events` to the current `exposures` of `unit`. Both mappings are by user id.

    `is_attributed` selects the metrics by their `needs_attribution`. A user earns nothing without
    an exposure from `first_followed_epoch` on.
    """
    metrics = [
        metric
        for metric in _list_metrics(plan, unit.arm)
        if metric.needs_attribution == is_attributed
    ]
    updated_exposures = {}
    increments = defaultdict[MetricKey, MetricStatistics](MetricStatistics)
    for user_id, user_events in events.items():
        exposure = exposures.get(user_id)
        if exposure is None or exposure.epoch < first_followed_epoch:
            continue
        scores = {metric.name: metric.score_events(user_events) for metric in metrics}
        updated = updated_exposures[user_id] = add_metric_totals(exposure, scores)
        for key, change in compute_reward_changes(plan, unit.segment, exposure, updated).items():
            increments[key] += change
    return RewardUpdate(exposures=updated_exposures, increments=dict(increments))


def _list_metrics(plan: Plan, arm: str) -> Iterable[RewardMetric]:
    """The holdout outlasts the experiments, so it cannot use their metrics."""
    if arm in (HOLDOUT_ARM, NON_HOLDOUT_ARM):
        return [HIT_METRIC]
    return plan.config.experiment.metrics.values()
