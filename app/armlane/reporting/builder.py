"""Builds an experiment's report from the stored counts, without reading any impression."""

import time
from collections.abc import Sequence

from armlane.common.clock import Clock
from armlane.data.impressions import INTERLEAVED_ARM
from armlane.errors import ErrorCode, InputError, UnavailableError
from armlane.lifecycle.epoch import Epoch
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.routing_config import HOLDOUT_ARM, NON_HOLDOUT_ARM
from armlane.reporting import health
from armlane.reporting.analysis import ExperimentAnalysis
from armlane.reporting.rates import sum_metric
from armlane.reporting.schemas import Check, HoldoutReport, Report
from armlane.settings import Settings
from armlane.stats.counts import ArmCounts
from armlane.stats.metrics import HIT_METRIC, RewardMetric
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.history_repository import HistoryRepository
from armlane.storage.sql.metric_repository import MetricRepository

AGGREGATION_DELAY_SECONDS = 2
"""From the end of an attribution window until the worker has credited its last hit."""


class ReportBuilder:
    def __init__(self, settings: Settings, database: Database, clock: Clock = time.time) -> None:
        self._settings = settings
        self._clock = clock
        self._epochs = EpochRepository(database)
        self._events = EventRepository(database)
        self._history = HistoryRepository(database)
        self._metrics = MetricRepository(database)

    def build_report(
        self,
        placement: str,
        experiment_number: int | None = None,
        control: str | None = None,
        service_checks: Sequence[Check] = (),
    ) -> Report:
        """By default, report the latest experiment against its own control.

        `service_checks` are added to the health checks of a running experiment.
        """
        current_epoch = self._get_current_epoch()
        plan = self._find_last_plan(current_epoch, placement, experiment_number)
        experiment = plan.config.experiment
        closed_epoch = self._find_last_closed_epoch(current_epoch, plan, experiment.goal_metric)
        final_epochs, provisional_epochs = self._split_epochs(plan, closed_epoch)
        final = self._history.summarise_counts(placement, final_epochs)
        provisional = self._history.summarise_counts(placement, provisional_epochs)
        counts = final.counts + provisional.counts
        arms = _list_reported_arms(plan, counts)
        _validate_control(control, arms)

        analysis = ExperimentAnalysis(
            plan,
            arms=arms,
            final=final,
            provisional=provisional,
            control=control,
            significance=self._settings.significance,
        )
        has_impressions = any(row.impression_count for row in counts)
        is_running = plan.epoch >= current_epoch.number

        checks = [health.check_sample_ratio(counts, arms)]
        if is_running:
            checks += self._check_service(current_epoch, plan, counts)
            checks += service_checks

        return Report(
            placement=placement,
            verdict=analysis.build_verdict(has_impressions=has_impressions, is_running=is_running),
            experiment=experiment,
            running=is_running,
            last_epoch=plan.epoch,
            closed_through=closed_epoch,
            control=analysis.control,
            confidence=1 - self._settings.significance,
            arms={arm: analysis.build_arm_report(arm) for arm in arms},
            segments=plan.allocation.segment_shares,
            holdout=self._build_holdout_report(current_epoch, plan),
            health=checks,
        )

    def get_last_closed_epoch(self, placement: str) -> int:
        """Return the last epoch whose impressions can no longer be hit, or 0 if there is none."""
        current_epoch = self._get_current_epoch()
        plan = self._find_last_plan(current_epoch, placement, experiment_number=None)
        return self._find_last_closed_epoch(current_epoch, plan, HIT_METRIC)

    def _get_current_epoch(self) -> Epoch:
        epoch = self._epochs.get_latest_epoch()
        if epoch is None:
            raise UnavailableError("There is nothing to report: the service has not run yet")
        return epoch

    def _find_last_plan(
        self, current_epoch: Epoch, placement: str, experiment_number: int | None
    ) -> Plan:
        # A placement that is turned off still has its experiments. For a name that never had
        # any, `get_plan` raises the error that lists the known placements.
        plan = self._epochs.find_experiment_plan(placement) or current_epoch.get_plan(placement)
        latest_number = plan.config.experiment.number
        if experiment_number is None:
            return plan
        if 1 <= experiment_number <= latest_number:
            return self._epochs.find_experiment_plan(placement, experiment_number) or plan
        raise InputError(
            f"experiment={experiment_number} does not exist in placement {placement!r}; "
            f"expected 1 to {latest_number}",
            field="experiment",
            code=ErrorCode.UNKNOWN_EXPERIMENT,
        )

    def _find_last_closed_epoch(
        self, current_epoch: Epoch, plan: Plan, metric: RewardMetric
    ) -> int:
        windows = self._settings.attribution_windows
        if metric.measures_purchases:
            window_seconds = windows.get_closing_seconds(plan.placement)
        else:
            window_seconds = windows.get_window_seconds(plan.placement, "click")
        closing_time = self._clock() - window_seconds - AGGREGATION_DELAY_SECONDS
        expired_epoch = self._epochs.get_last_ended_epoch(closing_time)
        return min(plan.epoch, max(current_epoch.settled_epoch, expired_epoch))

    def _split_epochs(self, plan: Plan, closed_epoch: int) -> tuple[range, range]:
        """Return the experiment's epochs whose new users' outcomes are final, and the others."""
        first_epoch = plan.config.experiment.first_epoch
        first_open_epoch = self._epochs.get_first_open_epoch(plan.placement, closed_epoch)
        boundary = max(first_epoch, first_open_epoch)
        return range(first_epoch, boundary), range(boundary, plan.epoch + 1)

    def _check_service(
        self, current_epoch: Epoch, plan: Plan, counts: Sequence[ArmCounts]
    ) -> list[Check]:
        model_age_seconds = self._clock() - current_epoch.trained_at
        recent_attribution = self._events.summarise_attribution(health.RECENT_EVENT_COUNT)
        first_recent_epoch = max(
            plan.config.experiment.first_epoch, plan.epoch - health.RECENT_EPOCH_COUNT + 1
        )
        recent_counts = self._metrics.list_counts(plan.placement, first_recent_epoch, plan.epoch)
        impression_count = sum(row.impression_count for row in counts)
        return [
            health.check_fallbacks(recent_counts, plan),
            health.check_models(plan.failures, model_age_seconds, self._settings.epoch_seconds),
            health.check_attribution(recent_attribution, impression_count),
        ]

    def _build_holdout_report(self, current_epoch: Epoch, plan: Plan) -> HoldoutReport | None:
        holdout = plan.config.holdout
        if holdout is None:
            return None
        closed_epoch = self._find_last_closed_epoch(current_epoch, plan, HIT_METRIC)
        first_open_epoch = self._epochs.get_first_followed_epoch(
            closed_epoch + 1, holdout.follow_up_epochs
        )
        final_epochs = range(holdout.first_epoch, first_open_epoch)
        summary = self._history.summarise_counts(plan.placement, final_epochs)
        arms = [HOLDOUT_ARM, NON_HOLDOUT_ARM]
        test = summary.create_test(
            arms, HIT_METRIC, contenders=arms, significance=self._settings.significance, margin=0
        )
        return HoldoutReport(
            users=sum_metric(summary.counts, HOLDOUT_ARM, HIT_METRIC).count,
            other_users=sum_metric(summary.counts, NON_HOLDOUT_ARM, HIT_METRIC).count,
            lift=test.estimate_lift(arm=1, control=0),
        )


def _list_reported_arms(plan: Plan, counts: Sequence[ArmCounts]) -> list[str]:
    """Return the experiment's arms, followed by any others that served impressions."""
    served_arms = [row.arm for row in counts if row.impression_count]
    arms = dict.fromkeys([*plan.config.compared_arms, *served_arms])
    return [arm for arm in arms if arm not in (HOLDOUT_ARM, INTERLEAVED_ARM)]


def _validate_control(control: str | None, arms: Sequence[str]) -> None:
    if control and control not in arms:
        raise InputError(
            f"There is no arm {control!r} in this experiment; expected one of {', '.join(arms)}",
            field="control",
            code=ErrorCode.UNKNOWN_ARM,
        )
