"""What the page of an experiment shows in addition to its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log
from typing import NamedTuple

import numpy as np

from armlane.charts import Figure, Series, stack_series
from armlane.lifecycle.epoch import Epoch
from armlane.lifecycle.plan import Plan
from armlane.reporting.lift_history import LiftHistory
from armlane.reporting.schemas import Report
from armlane.serving.container import ServiceContainer
from armlane.stats.arm_statistics import ArmStatistics
from armlane.stats.counts import ArmCounts
from armlane.stats.lift import Lift
from armlane.stats.numerics import safe_divide

CHARTED_EPOCH_COUNT = 48
LISTED_EPOCH_COUNT = 12
MAX_CHARTED_RATIO = 20
"""Intervals are clipped to between 1/20 and 20 times the control's mean."""
MIN_LIFT_AXIS = 1.5
"""The chart of lifts cuts off intervals here, or at twice the estimate if that is higher."""
MIN_IMPRESSIONS_FOR_HIT_RATE = 10
"""An epoch's hit rate from fewer impressions is noise that would flatten the rest of the chart."""


class Interval(NamedTuple):
    low: float
    estimate: float
    high: float


@dataclass(frozen=True, kw_only=True)
class ExperimentView:
    report: Report
    epochs: Sequence[Epoch]
    """The experiment's latest epochs, newest first."""
    counts: Sequence[ArmCounts]
    lift_history: LiftHistory

    @property
    def plan(self) -> Plan:
        return self.epochs[0].plans[self.report.placement]

    @property
    def inactive_arms(self) -> dict[str, str]:
        """The state of each arm that is paused or retired."""
        overrides = self.plan.config.arm_overrides
        return {name: edit.state for name, edit in overrides.items() if edit.state != "active"}

    @property
    def lift_figure(self) -> Figure | None:
        """How the leading arm's interval has narrowed. Those of all arms would hide one another."""
        estimates = {
            name: arm.lift.estimate or 0 for name, arm in self.report.arms.items() if arm.lift
        }
        if not (estimates and self.lift_history):
            return None
        leader = max(estimates, key=estimates.__getitem__)
        series = _create_lift_series(
            leader,
            colour_index=self.report.served_arms.index(leader),
            lifts=[lifts.get(leader) for lifts in self.lift_history.values()],
            max_lift=max(MIN_LIFT_AXIS, 2 * estimates[leader]),
        )
        title = f"Lift of {leader} over {self.report.control}"
        return Figure(title=title, x_values=list(self.lift_history), series=[series])

    @property
    def figures(self) -> list[Figure]:
        """The charts of traffic shares and hit rates, or none if there has been no traffic."""
        arms = self.report.served_arms
        statistics = ArmStatistics.from_counts(self.counts, arms)
        epoch_numbers = statistics.epochs.tolist()
        if not epoch_numbers:
            return []

        share_series = stack_series(arms, statistics.shares, range(len(arms)))
        has_enough_impressions = statistics.trial_counts >= MIN_IMPRESSIONS_FOR_HIT_RATE
        impression_counts = np.where(has_enough_impressions, statistics.trial_counts, 0)
        hit_rates = safe_divide(statistics.trial_rewards, impression_counts)
        hit_rate_series = [
            Series(name=arm, colour_index=index, line=hit_rates[:, index])
            for index, arm in enumerate(arms)
        ]
        figures = [
            self.lift_figure,
            Figure(title="Traffic", x_values=epoch_numbers, series=share_series),
            Figure(title="Hits per impression", x_values=epoch_numbers, series=hit_rate_series),
        ]
        return [figure for figure in figures if figure]

    def get_interval_coordinates(self, lift: Lift) -> Interval:
        """Return x coordinates from 0 to 100, on a log scale that all arms share. No lift is 50."""
        intervals = [_compute_log_ratios(arm.lift) for arm in self.report.arms.values() if arm.lift]
        max_log_ratio = max(abs(log_ratio) for interval in intervals for log_ratio in interval)
        return Interval._make(
            round(50 + 50 * log_ratio / max_log_ratio, 1) for log_ratio in _compute_log_ratios(lift)
        )


async def load_experiment_view(
    services: ServiceContainer, placement: str, experiment_number: int | None, control: str | None
) -> ExperimentView:
    admin = services.admin
    report = await admin.build_report(placement, experiment_number, control)
    first_epoch = report.experiment.first_epoch
    last_epoch = report.last_epoch
    listed_epoch_count = min(LISTED_EPOCH_COUNT, last_epoch - first_epoch + 1)
    first_charted_epoch = max(first_epoch, last_epoch - CHARTED_EPOCH_COUNT)
    return ExperimentView(
        report=report,
        epochs=await admin.list_epochs(placement, listed_epoch_count, before=last_epoch + 1),
        counts=await admin.list_counts(placement, first_charted_epoch, last_epoch),
        lift_history=await services.activity.get_lift_history(report),
    )


def _create_lift_series(
    arm: str, colour_index: int, lifts: Sequence[Lift | None], max_lift: float
) -> Series:
    """An interval that the data do not bound yet is drawn up to `max_lift`."""
    rows = [(lift.low, lift.estimate, lift.high) if lift else (-1, None, None) for lift in lifts]
    lower, line, upper = np.minimum(np.array(rows, float).T, max_lift)
    upper = np.nan_to_num(upper, nan=max_lift)
    return Series(name=arm, colour_index=colour_index, line=line, lower=lower, upper=upper)


def _compute_log_ratios(lift: Lift) -> Interval:
    return Interval(
        low=_compute_log_ratio(lift.low),
        estimate=_compute_log_ratio(lift.estimate or 0),
        high=_compute_log_ratio(inf if lift.high is None else lift.high),
    )


def _compute_log_ratio(relative_difference: float) -> float:
    ratio = 1 + relative_difference
    return log(min(max(ratio, 1 / MAX_CHARTED_RATIO), MAX_CHARTED_RATIO))
