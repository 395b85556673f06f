"""The lifts of an experiment as they were after earlier epochs."""

from itertools import pairwise

from armlane.lifecycle.count_summary import CountSummary
from armlane.reporting.rates import sum_metric
from armlane.reporting.schemas import Report
from armlane.stats.lift import Lift
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.history_repository import HistoryRepository

MAX_STEP_COUNT = 12

type LiftHistory = dict[int, dict[str, Lift]]
"""By the last included epoch, in ascending order, then by arm."""


def load_lift_history(database: Database, report: Report, significance: float) -> LiftHistory:
    """Only final outcomes count, so the last entry has the lifts of `report`."""
    first_open_epoch = EpochRepository(database).get_first_open_epoch(
        report.placement, report.closed_through
    )
    repository = HistoryRepository(database)
    summary = CountSummary()
    history: LiftHistory = {}
    for epochs in split_into_steps(range(report.experiment.first_epoch, first_open_epoch)):
        summary += repository.summarise_counts(report.placement, epochs)
        if lifts := _estimate_lifts(summary, report, significance):
            history[epochs[-1]] = lifts
    return history


def split_into_steps(epochs: range) -> list[range]:
    """Split `epochs` at multiples of a power of two, so that an inner step is one cached block."""
    if not epochs:
        return []
    step = 1 << ((len(epochs) - 1) // MAX_STEP_COUNT).bit_length()
    first_boundary = epochs.start + step - (epochs.start - 1) % step
    boundaries = [epochs.start, *range(first_boundary, epochs.stop, step), epochs.stop]
    return [range(start, stop) for start, stop in pairwise(boundaries)]


def _estimate_lifts(summary: CountSummary, report: Report, significance: float) -> dict[str, Lift]:
    metric = report.experiment.goal_metric
    arms = [arm for arm in report.arms if sum_metric(summary.counts, arm, metric).count]
    if report.control not in arms:
        return {}
    test = summary.create_test(
        arms, metric, contenders=arms, significance=significance, margin=report.experiment.margin
    )
    return {
        arm: test.estimate_lift(index, control=arms.index(report.control))
        for index, arm in enumerate(arms)
        if arm != report.control
    }
