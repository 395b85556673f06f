"""Factories for placement configurations, plans and epochs."""

from dataclasses import replace

from armlane.lifecycle.allocation import Allocation
from armlane.lifecycle.commands import Command, resolve_placement_config
from armlane.lifecycle.epoch import Epoch, TrainingCheckpoint
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.routing_config import RoutingConfig


def make_config(arms=("mf",), **fields):
    """Return a first epoch's PlacementConfig for `arms`, with `fields` replaced."""
    routing = RoutingConfig(arms=list(arms))
    config = resolve_placement_config(routing, previous=None, epoch=1, command=Command())
    return replace(config, **fields)


def make_plan(
    epoch=1, shares=None, models=None, segment_by=(), segment_shares=None, **config_fields
):
    """By default, all traffic goes to mf, and each arm's model has version "v"."""
    shares = shares or {"mf": 1.0}
    allocation = Allocation(
        epoch=epoch,
        shares=shares,
        segment_by=list(segment_by),
        segment_shares=segment_shares or {},
        incumbent=next(iter(shares)),
        incumbent_since=1,
        reason="",
    )
    if "arm_specs" in config_fields:
        config = make_config(**config_fields)
    else:
        config = make_config(arms=shares, **config_fields)
    if models is None:
        models = dict.fromkeys(shares, "v")
    return Plan(config=config, allocation=allocation, models=models)


def make_epoch(number=1, started_at=0, **plan_fields):
    """Return an epoch whose only plan is `make_plan(number, **plan_fields)`."""
    plan = make_plan(epoch=number, **plan_fields)
    checkpoint = TrainingCheckpoint(
        snapshot_version="",
        item_bandit_version="",
        log_sequence=0,
        last_import_id=0,
        impressions_until=0,
    )
    return Epoch(
        number=number,
        started_at=started_at,
        trained_at=started_at,
        trigger="request",
        note=None,
        settled_epoch=0,
        checkpoint=checkpoint,
        plans={plan.placement: plan},
    )
