"""The stored format of an epoch, in SQL and in the Redis cache.

The records are separate from the runtime classes, which can therefore change freely. Renaming or
removing a field here requires a migration. `Lifecycle`, `Experiment`, `ArmEdit` and `ArmSpec` are
embedded as they are, because the HTTP API and the settings already fix their fields.
"""

from typing import Self

from pydantic import Field, JsonValue

from armlane.arms.spec import ArmSpec
from armlane.common.frozen_model import FrozenModel
from armlane.lifecycle.allocation import Allocation
from armlane.lifecycle.epoch import Epoch, TrainingCheckpoint, Trigger
from armlane.lifecycle.placement_config import ArmEdit, Experiment, Holdout, PlacementConfig
from armlane.lifecycle.plan import Plan
from armlane.lifecycle.routing_config import Lifecycle
from armlane.ranking.fallback import FallbackKind


def serialise_epoch(epoch: Epoch) -> str:
    """Return JSON that keeps the order of the arms, on which the assignment of users depends."""
    return EpochRecord.from_epoch(epoch).model_dump_json()


def deserialise_epoch(record_json: str | bytes) -> Epoch:
    return EpochRecord.model_validate_json(record_json).to_epoch()


class HoldoutRecord(FrozenModel):
    share: float
    first_epoch: int
    follow_up_epochs: int

    @classmethod
    def from_holdout(cls, holdout: Holdout) -> Self:
        return cls(
            share=holdout.share,
            first_epoch=holdout.first_epoch,
            follow_up_epochs=holdout.follow_up_epochs,
        )

    def to_holdout(self) -> Holdout:
        return Holdout(
            share=self.share, first_epoch=self.first_epoch, follow_up_epochs=self.follow_up_epochs
        )


class PlacementConfigRecord(FrozenModel):
    placement: str
    is_similar: bool
    lifecycle: Lifecycle
    arm_overrides: dict[str, ArmEdit]
    arm_specs: dict[str, ArmSpec]
    pinned_arm: str | None
    experiment: Experiment
    holdout: HoldoutRecord | None
    segment_by: list[str]
    fallback_kind: FallbackKind
    new_item_share: float
    seed: int
    configured_lifecycle: dict[str, JsonValue]
    configured_arm_specs: dict[str, ArmSpec]

    @classmethod
    def from_config(cls, config: PlacementConfig) -> Self:
        return cls(
            placement=config.placement,
            is_similar=config.is_similar,
            lifecycle=config.lifecycle,
            arm_overrides=config.arm_overrides,
            arm_specs=config.arm_specs,
            pinned_arm=config.pinned_arm,
            experiment=config.experiment,
            holdout=HoldoutRecord.from_holdout(config.holdout) if config.holdout else None,
            segment_by=config.segment_by,
            fallback_kind=config.fallback_kind,
            new_item_share=config.new_item_share,
            seed=config.seed,
            configured_lifecycle=config.configured_lifecycle,
            configured_arm_specs=config.configured_arm_specs,
        )

    def to_config(self) -> PlacementConfig:
        return PlacementConfig(
            placement=self.placement,
            is_similar=self.is_similar,
            lifecycle=self.lifecycle,
            arm_overrides=self.arm_overrides,
            arm_specs=self.arm_specs,
            pinned_arm=self.pinned_arm,
            experiment=self.experiment,
            holdout=self.holdout.to_holdout() if self.holdout else None,
            segment_by=self.segment_by,
            fallback_kind=self.fallback_kind,
            new_item_share=self.new_item_share,
            seed=self.seed,
            configured_lifecycle=self.configured_lifecycle,
            configured_arm_specs=self.configured_arm_specs,
        )


class AllocationRecord(FrozenModel):
    epoch: int
    shares: dict[str, float]
    segment_by: list[str]
    segment_shares: dict[str, dict[str, float]]
    incumbent: str
    incumbent_since: int
    reason: str

    @classmethod
    def from_allocation(cls, allocation: Allocation) -> Self:
        return cls(
            epoch=allocation.epoch,
            shares=allocation.shares,
            segment_by=allocation.segment_by,
            segment_shares=allocation.segment_shares,
            incumbent=allocation.incumbent,
            incumbent_since=allocation.incumbent_since,
            reason=allocation.reason,
        )

    def to_allocation(self) -> Allocation:
        return Allocation(
            epoch=self.epoch,
            shares=self.shares,
            segment_by=self.segment_by,
            segment_shares=self.segment_shares,
            incumbent=self.incumbent,
            incumbent_since=self.incumbent_since,
            reason=self.reason,
        )


class PlanRecord(FrozenModel):
    config: PlacementConfigRecord
    allocation: AllocationRecord
    models: dict[str, str]
    member_models: dict[str, list[str]]
    failures: dict[str, str]
    held_out_hits: dict[str, float] = Field({})

    @classmethod
    def from_plan(cls, plan: Plan) -> Self:
        return cls(
            config=PlacementConfigRecord.from_config(plan.config),
            allocation=AllocationRecord.from_allocation(plan.allocation),
            models=plan.models,
            member_models=plan.member_models,
            failures=plan.failures,
            held_out_hits=plan.held_out_hits,
        )

    def to_plan(self) -> Plan:
        return Plan(
            config=self.config.to_config(),
            allocation=self.allocation.to_allocation(),
            models=self.models,
            member_models=self.member_models,
            failures=self.failures,
            held_out_hits=self.held_out_hits,
        )


class CheckpointRecord(FrozenModel):
    snapshot_version: str
    item_bandit_version: str
    log_sequence: int
    last_import_id: int
    impressions_until: float

    @classmethod
    def from_checkpoint(cls, checkpoint: TrainingCheckpoint) -> Self:
        return cls(
            snapshot_version=checkpoint.snapshot_version,
            item_bandit_version=checkpoint.item_bandit_version,
            log_sequence=checkpoint.log_sequence,
            last_import_id=checkpoint.last_import_id,
            impressions_until=checkpoint.impressions_until,
        )

    def to_checkpoint(self) -> TrainingCheckpoint:
        return TrainingCheckpoint(
            snapshot_version=self.snapshot_version,
            item_bandit_version=self.item_bandit_version,
            log_sequence=self.log_sequence,
            last_import_id=self.last_import_id,
            impressions_until=self.impressions_until,
        )


class EpochRecord(FrozenModel):
    number: int
    started_at: float
    trained_at: float
    trigger: Trigger
    note: str | None
    settled_epoch: int
    checkpoint: CheckpointRecord
    plans: dict[str, PlanRecord]

    @classmethod
    def from_epoch(cls, epoch: Epoch) -> Self:
        return cls(
            number=epoch.number,
            started_at=epoch.started_at,
            trained_at=epoch.trained_at,
            trigger=epoch.trigger,
            note=epoch.note,
            settled_epoch=epoch.settled_epoch,
            checkpoint=CheckpointRecord.from_checkpoint(epoch.checkpoint),
            plans={name: PlanRecord.from_plan(plan) for name, plan in epoch.plans.items()},
        )

    def to_epoch(self) -> Epoch:
        return Epoch(
            number=self.number,
            started_at=self.started_at,
            trained_at=self.trained_at,
            trigger=self.trigger,
            note=self.note,
            settled_epoch=self.settled_epoch,
            checkpoint=self.checkpoint.to_checkpoint(),
            plans={name: record.to_plan() for name, record in self.plans.items()},
        )
