"""Estimates how long an experiment will take, from recent traffic or from given figures."""

import time
from typing import Literal, NamedTuple

from pydantic import Field

from armlane.common.clock import Clock
from armlane.common.frozen_model import FrozenModel
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.errors import InputError
from armlane.lifecycle.epoch import Epoch
from armlane.lifecycle.routing_config import HOLDOUT_ARM, NON_HOLDOUT_ARM
from armlane.lifecycle.value_cap import choose_value_cap
from armlane.reporting.sample_size import POWER, PlannedTest
from armlane.settings import Settings
from armlane.stats.metrics import MetricStatistics, create_metrics
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.history_repository import HistoryRepository
from armlane.storage.sql.metric_repository import MetricRepository

SECONDS_PER_DAY = 86400
MAX_MEASURED_SECONDS = 7 * SECONDS_PER_DAY
MIN_MEASURED_SECONDS = 3600
MIN_BASE_RATE = 1e-9


class PlanningQuery(FrozenModel):
    placement: str = DEFAULT_PLACEMENT
    lift: float = Field(gt=0, le=100, examples=[0.1])
    """The relative difference to detect: 0.1 is 10% more."""
    reward: Literal["hit", "conversion", "revenue"] = "hit"
    arm_count: int = Field(2, ge=2, le=32)
    users_per_day: float | None = Field(None, ge=0.001, le=1e12)
    """Default: that of the last week."""
    base_rate: float | None = Field(None, ge=MIN_BASE_RATE, lt=1)
    """The fraction of users who hit or buy. Default: that of the last week."""


class DurationEstimate(FrozenModel):
    days: float
    users: int
    """Of all arms together."""
    power: float
    """The probability that the better arm has won by then."""
    users_per_day: float
    base_rate: float
    """The mean reward of a user."""


class _Traffic(NamedTuple):
    """Rewards are in the unit in which they are reported."""

    user_count: int
    mean_reward: float
    mean_squared_reward: float
    seconds: float


class ExperimentPlanner:
    def __init__(self, settings: Settings, database: Database, clock: Clock = time.time) -> None:
        self._significance = settings.significance
        self._clock = clock
        self._epochs = EpochRepository(database)
        self._history = HistoryRepository(database)
        self._metrics = MetricRepository(database)

    def estimate_duration(self, query: PlanningQuery, current_epoch: Epoch) -> DurationEstimate:
        traffic = self._measure_traffic(query, current_epoch)
        users_per_day = query.users_per_day or _compute_users_per_day(traffic)
        if query.base_rate:
            _validate_base_rate(query)
            traffic = traffic._replace(
                mean_reward=query.base_rate, mean_squared_reward=query.base_rate
            )
        user_count = self._estimate_users_needed(query, traffic)
        return DurationEstimate(
            days=user_count / users_per_day,
            users=user_count,
            power=POWER,
            users_per_day=users_per_day,
            base_rate=traffic.mean_reward,
        )

    def _estimate_users_needed(self, query: PlanningQuery, traffic: _Traffic) -> int:
        if traffic.mean_reward < MIN_BASE_RATE:
            raise InputError(
                f"No recent user has a reward under reward={query.reward!r}; "
                "expected base_rate, with reward='hit' or reward='conversion'",
                field="base_rate",
            )
        cap = (
            choose_value_cap(self._metrics.list_buyer_totals()) if query.reward == "revenue" else 1
        )
        mean_reward = traffic.mean_reward / cap
        test = PlannedTest(
            mean_reward=mean_reward,
            mean_squared_reward=min(mean_reward, traffic.mean_squared_reward / cap**2),
            lift=query.lift,
            arm_count=query.arm_count,
            significance=self._significance,
            metric=create_metrics(query.reward, cap)[query.reward],
        )
        user_count = test.estimate_users_needed() if mean_reward * (1 + query.lift) <= 1 else None
        if user_count is None:
            raise InputError(
                f"lift={query.lift:g} cannot be detected at a base rate of "
                f"{traffic.mean_reward:.3g}; expected a lift that is possible and large enough",
                field="lift",
            )
        return user_count

    def _measure_traffic(self, query: PlanningQuery, current_epoch: Epoch) -> _Traffic:
        """Only the running experiment is measured, because others may scale rewards differently."""
        experiment = current_epoch.get_plan(query.placement).config.experiment
        now = self._clock()
        expired_epoch = self._epochs.get_last_ended_epoch(now - MAX_MEASURED_SECONDS)
        epochs = range(max(experiment.first_epoch, expired_epoch + 1), current_epoch.number + 1)
        metric = experiment.metrics[query.reward]
        total = MetricStatistics()
        for row in self._history.summarise_counts(query.placement, epochs).counts:
            if row.arm not in (HOLDOUT_ARM, NON_HOLDOUT_ARM):
                total += row.get_metric(metric.name)
        unit = metric.unscale_reward(1.0)
        return _Traffic(
            user_count=total.count,
            mean_reward=unit * total.sum / max(1, total.count),
            mean_squared_reward=unit**2 * total.sum_squares / max(1, total.count),
            seconds=now - self._epochs.get_epoch(epochs.start).started_at,
        )


def _compute_users_per_day(traffic: _Traffic) -> float:
    if not traffic.user_count or traffic.seconds < MIN_MEASURED_SECONDS:
        raise InputError(
            f"The running experiment has {traffic.user_count} users in {traffic.seconds:.0f} "
            "seconds; expected users_per_day, or at least an hour of traffic",
            field="users_per_day",
        )
    return traffic.user_count * SECONDS_PER_DAY / traffic.seconds


def _validate_base_rate(query: PlanningQuery) -> None:
    if query.reward == "revenue":
        raise InputError(
            f"base_rate={query.base_rate} was given with reward='revenue', whose variance must be "
            "measured; expected it only with reward='hit' or reward='conversion'",
            field="base_rate",
        )
