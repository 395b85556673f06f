"""An epoch: one plan for each placement, over one training snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from armlane.arms.spec import ArmSpec
from armlane.errors import ErrorCode, InputError
from armlane.lifecycle.placement_config import PlacementConfig
from armlane.lifecycle.plan import Plan, TrainingResults

# Not a `type` statement, which would turn it into a named schema in the OpenAPI document.
Trigger = Literal["start", "timer", "events", "import", "request", "change", "settings", "repair"]


@dataclass(frozen=True, kw_only=True)
class TrainingCheckpoint:
    """The data that the models were trained on. An epoch that a command starts inherits it."""

    snapshot_version: str
    item_bandit_version: str
    log_sequence: int
    """The last entry of the event log that is included."""
    last_import_id: int
    impressions_until: float
    """Impressions served before this Unix time are included."""


@dataclass(frozen=True, kw_only=True)
class Epoch:
    number: int
    started_at: float
    trained_at: float
    trigger: Trigger
    """What ended the previous epoch."""
    note: str | None
    """The reason that an administrator gave."""
    settled_epoch: int
    """Impressions of epochs up to and including this one can no longer be hit."""
    checkpoint: TrainingCheckpoint
    plans: dict[str, Plan]
    """By placement."""

    @property
    def advances_follow_up(self) -> bool:
        """Whether a regular trigger ended the previous epoch, and not a change or a repair."""
        return self.trigger in ("start", "timer", "events", "request")

    @property
    def artifact_versions(self) -> set[str]:
        """Every artifact that serving this epoch needs."""
        versions = {self.checkpoint.snapshot_version, self.checkpoint.item_bandit_version}
        for plan in self.plans.values():
            versions.update(plan.models.values())
            for member_versions in plan.member_models.values():
                versions.update(member_versions)
        return versions

    def get_plan(self, placement: str) -> Plan:
        if placement not in self.plans:
            raise InputError(
                f"There is no placement {placement!r}; expected one of {', '.join(self.plans)}",
                field="placement",
                code=ErrorCode.UNKNOWN_PLACEMENT,
            )
        return self.plans[placement]

    def has_configs(self, configs: Mapping[str, PlacementConfig]) -> bool:
        """Return whether the epoch has exactly these placements and configurations."""
        return configs == {placement: plan.config for placement, plan in self.plans.items()}

    def get_training_results(self) -> TrainingResults:
        """Return the model versions and failures of all placements, for the next epoch to reuse."""
        model_versions: dict[ArmSpec, str] = {}
        failures: dict[ArmSpec, str] = {}
        for plan in self.plans.values():
            specs = plan.config.arm_specs
            for arm, version in plan.models.items():
                model_versions[specs[arm]] = version
            for arm, member_versions in plan.member_models.items():
                model_versions.update(zip(specs[arm].members, member_versions, strict=True))
            for arm, failure in plan.failures.items():
                failures[specs[arm]] = failure
        return TrainingResults(model_versions=model_versions, failures=failures)
