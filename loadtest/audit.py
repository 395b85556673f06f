"""Reconciles the traffic log with the stored rows, and those with the aggregated counts."""

import re
from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from armlane.storage.sql import schema
from loadtest.traffic import Assignment
from tests.harness.database import open_database

PLACEMENTS = ["default", "similar"]


@dataclass(frozen=True, kw_only=True)
class Audit:
    event_count: int
    answered_fraction: float
    """Of the requests to /recommend."""
    uncounted_impression_count: int
    """Impressions that were served and never stored."""
    violations: list[str]


@dataclass(frozen=True, kw_only=True)
class StoredRows:
    events: list[sa.RowMapping]
    impressions: list[sa.RowMapping]
    arm_counts: list[sa.RowMapping]
    hit_metrics: list[sa.RowMapping]
    epoch_numbers: list[int]


def audit_installation(
    traffic_log, installation, server, *, may_lose_impressions, may_reuse_epochs=False
):
    # Reading the stats makes the worker aggregate everything that is queued, so it comes first.
    totals = {name: server.get_stats(placement=name)["arms"] for name in PLACEMENTS}
    stored = _read_rows(installation)
    uncounted_ids = traffic_log.assignments.keys() - {row["id"] for row in stored.impressions}
    violations = [
        *_check_events(traffic_log, stored),
        *_check_assignments(traffic_log, stored),
        *_check_counts(traffic_log, stored),
        *_check_totals(totals, stored),
        *_check_epochs(installation, stored, may_reuse_epochs),
    ]
    if 500 in traffic_log.get_statuses():
        violations.append("a request failed with status 500")
    if uncounted_ids and not may_lose_impressions:
        violations.append("a served impression is not stored")
    return Audit(
        event_count=len(traffic_log.event_ids),
        answered_fraction=traffic_log.get_answered_fraction("/recommend"),
        uncounted_impression_count=len(uncounted_ids),
        violations=violations,
    )


def _read_rows(installation):
    select_events = sa.select(schema.feedback.c.event_id, schema.feedback.c.impression_id)
    select_hit_metrics = sa.select(schema.arm_metrics).where(schema.arm_metrics.c.metric == "hit")
    with open_database(installation) as database, database.begin_snapshot() as connection:
        return StoredRows(
            events=connection.execute(select_events).mappings().all(),
            impressions=connection.execute(sa.select(schema.impressions)).mappings().all(),
            arm_counts=connection.execute(sa.select(schema.arm_counts)).mappings().all(),
            hit_metrics=connection.execute(select_hit_metrics).mappings().all(),
            epoch_numbers=sorted(connection.scalars(sa.select(schema.epochs.c.number))),
        )


def _check_events(traffic_log, stored):
    event_ids = {event["event_id"] for event in stored.events}
    if not traffic_log.event_ids <= event_ids:
        yield "an acknowledged event is lost"
    if traffic_log.accepted_count > len(event_ids) or len(stored.events) > len(event_ids):
        yield "an event is counted twice"
    if not traffic_log.attributed_impression_ids <= {
        event["impression_id"] for event in stored.events
    }:
        yield "an attributed event has no impression"


def _check_assignments(traffic_log, stored):
    stored_assignments = {
        row["id"]: Assignment(epoch=row["epoch"], arm=row["arm"])
        for row in stored.impressions
        if row["id"] in traffic_log.assignments
    }
    if not stored_assignments.items() <= traffic_log.assignments.items():
        yield "an impression is stored under another epoch or arm"


def _check_counts(traffic_log, stored):
    """Recount the impressions, hits and users of each arm in each epoch."""
    impressions = [*stored.impressions, *traffic_log.erased_impressions]
    clicked_ids = {event["impression_id"] for event in stored.events}
    hit_impressions = [row for row in stored.impressions if row["id"] in clicked_ids]
    recounts = {
        "impressions": _count_impressions(impressions),
        "hits": _count_impressions(hit_impressions),
        "users": _count_users(impressions),
        "users with a hit": _count_users(hit_impressions),
    }
    stored_counts = {
        "impressions": _sum_column(stored.arm_counts, "impression_count", _get_arm_epoch),
        "hits": _sum_column(stored.arm_counts, "hit_count", _get_arm_epoch),
        "users": _sum_column(stored.hit_metrics, "count", _get_arm_epoch),
        "users with a hit": _sum_column(stored.hit_metrics, "sum", _get_arm_epoch),
    }
    for name, recount in recounts.items():
        if stored_counts[name] != recount:
            yield f"the stored count of {name} is wrong"
    if any(row["hit_count"] > row["impression_count"] for row in stored.arm_counts):
        yield "an arm has more hits than impressions"


def _check_totals(totals, stored):
    """Compare the totals of /admin/stats with the stored counts."""
    for field, column in {"served": "impression_count", "hits": "hit_count"}.items():
        reported = Counter()
        for placement, totals_by_arm in totals.items():
            for arm, arm_totals in totals_by_arm.items():
                reported[placement, arm] = arm_totals[field]
        if reported != _sum_column(stored.arm_counts, column, _get_arm):
            yield f"the reported total of {field} is wrong"


def _check_epochs(installation, stored, may_reuse_epochs):
    logs = "".join(process.read_log() for process in installation.processes)
    publication_counts = Counter(re.findall(r"Epoch (\d+) \(", logs))
    if stored.epoch_numbers != list(range(1, len(stored.epoch_numbers) + 1)):
        yield "an epoch is missing"
    if max(publication_counts.values()) > 1 and not may_reuse_epochs:
        yield "an epoch is published twice"


def _count_impressions(impressions):
    return Counter(map(_get_arm_epoch, impressions))


def _count_users(impressions):
    exposures = {(_get_arm_epoch(row), row["user_id"]) for row in impressions}
    return Counter(arm_epoch for arm_epoch, _ in exposures)


def _sum_column(rows, column, get_key):
    sums = Counter()
    for row in rows:
        sums[get_key(row)] += row[column]
    return sums


def _get_arm(row):
    return row["placement"], row["arm"]


def _get_arm_epoch(row):
    return row["placement"], row["arm"], row["epoch"]
