"""An installation with a long generated history, and the operations whose cost it must not set."""

from dataclasses import replace

import numpy as np

from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.lifecycle.plan import OfflineEvaluationResults, TrainingResults, build_plan
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.reporting.builder import ReportBuilder
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import insert_rows
from armlane.storage.sql.epoch_records import serialise_epoch
from armlane.storage.sql.event_repository import EventRepository
from armlane.storage.sql.history_repository import HistoryRepository
from armlane.storage.sql.metric_repository import MetricRepository
from armlane.storage.sql.user_repository import UserRepository
from tests.harness.plans import make_epoch
from tests.harness.records import make_event

EPOCH_SECONDS = 3600
USERS_PER_ROW = 100
HIT_RATE = 0.05
REGULAR_USER_ID = "ada"
"""A user who is exposed in every epoch."""


class AgedInstallation:
    """Hourly epochs in which the arms share each segment's users evenly, and are equally good."""

    def __init__(self, settings, database, *, epoch_count, segment_count, arms):
        self._settings = settings
        self._database = database
        self._routing = RoutingConfig(arms=arms, segment_by=["c"])
        self._now = (epoch_count + 0.5) * EPOCH_SECONDS
        self._event_count = 0
        self._epoch = make_epoch(shares=dict.fromkeys(arms, 1 / len(arms)), segment_by=["c"])
        self._segments = [f"c={index}" for index in range(segment_count)]
        rng = np.random.default_rng(0)
        with database.begin_write() as connection:
            for number in range(1, epoch_count + 1):
                self._write_epoch(connection, number, rng)
            insert_rows(connection, schema.experiments, [(DEFAULT_PLACEMENT, 1, epoch_count)])
            totals = [(DEFAULT_PLACEMENT, arm, 0, 0, 0) for arm in arms]
            insert_rows(connection, schema.arm_totals, totals)

    def build_pinned_plan(self):
        """The part of a pin, or of any other epoch, that reads the history."""
        previous = self._epoch.plans[DEFAULT_PLACEMENT]
        epochs = range(1, previous.epoch + 1)
        return build_plan(
            self._routing,
            replace(previous.config, pinned_arm=self._routing.arms[0]),
            epoch=epochs.stop,
            previous=previous,
            counts=HistoryRepository(self._database).list_routing_counts(DEFAULT_PLACEMENT, epochs),
            training=TrainingResults(),
            evaluation=OfflineEvaluationResults(),
        )

    def build_report(self):
        builder = ReportBuilder(self._settings, self._database, lambda: self._now)
        return builder.build_report(DEFAULT_PLACEMENT)

    def read_totals(self):
        return MetricRepository(self._database).get_totals()

    def credit_purchase(self):
        self._event_count += 1
        events = EventRepository(self._database)
        fields = {"user_id": REGULAR_USER_ID, "value": 10, "occurred_at": self._now}
        events.append_events([make_event(str(self._event_count), type="purchase", **fields)])
        metrics = MetricRepository(self._database, self._settings.attribution_windows)
        metrics.credit_hits(events.get_latest_sequence())

    def erase_visitor(self):
        UserRepository(self._database).erase_users(["visitor"], erased_at=self._now)

    def _write_epoch(self, connection, number, rng):
        """Write rows directly, which is far faster than recording impressions."""
        started_at = number * EPOCH_SECONDS
        plan = self._epoch.plans[DEFAULT_PLACEMENT]
        plan = replace(plan, allocation=replace(plan.allocation, epoch=number))
        self._epoch = replace(
            self._epoch, number=number, started_at=started_at, plans={DEFAULT_PLACEMENT: plan}
        )
        insert_rows(
            connection, schema.epochs, [(number, started_at, serialise_epoch(self._epoch), number)]
        )

        arms = self._routing.arms
        count_rows = []
        metric_rows = []
        for segment in self._segments:
            hit_counts = rng.binomial(USERS_PER_ROW, HIT_RATE, len(arms)).tolist()
            for arm, hit_count in zip(arms, hit_counts, strict=True):
                key = (DEFAULT_PLACEMENT, number, segment, arm)
                count_rows.append((*key, 1 / len(arms), USERS_PER_ROW, hit_count, 0))
                metric_rows += [
                    (*key, metric, USERS_PER_ROW, hit_count, hit_count)
                    for metric in plan.config.experiment.metrics
                ]
        insert_rows(connection, schema.arm_counts, count_rows)
        insert_rows(connection, schema.arm_metrics, metric_rows)
        exposure = (number, REGULAR_USER_ID, DEFAULT_PLACEMENT, "c=0", number, arms[0], started_at)
        insert_rows(connection, schema.exposures, [exposure])
