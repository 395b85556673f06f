"""What people have decided for one placement, in the settings or through the admin API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from armlane.arms.spec import ArmSpec
from armlane.common.frozen_model import FrozenModel
from armlane.data.limits import MAX_EVENT_VALUE
from armlane.lifecycle.routing_config import HOLDOUT_ARM, Lifecycle
from armlane.ranking.fallback import FallbackKind
from armlane.stats.metrics import (
    CAPPED_METRIC_NAMES,
    HIT_METRIC,
    PREFERENCE_METRIC,
    MetricName,
    RewardMetric,
    create_metrics,
)

MAX_FOLLOW_UP_EPOCHS = 1_000_000


class ExperimentSpec(FrozenModel):
    """How an experiment assigns its users and compares its arms."""

    name: Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")] = ""
    control: str | None = None
    """The arm that lifts are measured against. Default: the first arm."""
    margin: float = Field(0.05, gt=0, le=1)
    """Arms whose relative difference is below this fraction are equivalent."""
    sticky: bool = False
    """Split the users evenly and keep each on one arm, whatever the case."""
    reward: MetricName = "hit"
    """The metric that decides the experiment."""
    value_cap: float | None = Field(None, gt=0, le=MAX_EVENT_VALUE)
    """The maximum value of one user, if `reward` is "value" or "revenue".

    Default: the 99th percentile of recent buyers' spending.
    """
    arms: Annotated[list[str], Field(min_length=2, max_length=32)] | None = None
    """Split all traffic evenly among these arms, whatever the case."""
    design: Literal["split", "interleaved"] = "split"
    """Whether each user gets one arm, or each list is drafted from the two `arms`."""
    follow_up_epochs: int | None = Field(None, ge=1, le=MAX_FOLLOW_UP_EPOCHS)
    """For how many epochs a sticky experiment follows each user. Default: the setting."""

    @property
    def is_interleaved(self) -> bool:
        return self.design == "interleaved"

    @property
    def needs_value_cap(self) -> bool:
        return self.reward in CAPPED_METRIC_NAMES and self.value_cap is None

    @property
    def metrics(self) -> Mapping[str, RewardMetric]:
        """Every metric that is recorded, by name."""
        return create_metrics(self._goal_name, self.value_cap)

    @property
    def goal_metric(self) -> RewardMetric:
        return self.metrics[self._goal_name]

    def select_arms(self, competing_arms: list[str]) -> list[str]:
        """Return those of `competing_arms` that take part, in the same order."""
        return [arm for arm in competing_arms if self.arms is None or arm in self.arms]

    @property
    def _goal_name(self) -> str:
        return PREFERENCE_METRIC.name if self.is_interleaved else self.reward

    @model_validator(mode="after")
    def _validate_value_cap(self) -> Self:
        if self.value_cap is not None and self.reward not in CAPPED_METRIC_NAMES:
            raise ValueError(
                f"value_cap={self.value_cap:g} was given with reward={self.reward!r}; "
                "expected it only with reward='value' or reward='revenue'"
            )
        return self

    @model_validator(mode="after")
    def _validate_follow_up(self) -> Self:
        if not self.sticky and self.follow_up_epochs not in (None, 1):
            raise ValueError(
                f"follow_up_epochs={self.follow_up_epochs} was given without sticky, so users "
                "are reassigned at each epoch; expected sticky=true"
            )
        return self

    @model_validator(mode="after")
    def _validate_arms(self) -> Self:
        if self.arms and len(set(self.arms)) < len(self.arms):
            raise ValueError(f"arms={self.arms} repeats a name; expected distinct arms")
        return self

    @model_validator(mode="after")
    def _validate_interleaving(self) -> Self:
        if self.is_interleaved and len(self.arms or []) != 2:
            raise ValueError(f"arms={self.arms} was given with design='interleaved'; expected two")
        if self.is_interleaved and self.reward != HIT_METRIC.name:
            raise ValueError(
                f"reward={self.reward!r} was given with design='interleaved', which compares "
                "hits within each list; expected reward='hit'"
            )
        return self


class Experiment(ExperimentSpec):
    """An experiment that has started."""

    number: int = 1
    first_epoch: int = 1
    follow_up_epochs: int = 1
    """For how many epochs, from a user's first impression, their rewards count."""


class ArmEdit(FrozenModel):
    """An administrator's override of one arm."""

    state: Literal["active", "paused", "retired"]
    settings: dict[str, JsonValue] | None = None
    """As under `[arm.NAME]` in the settings file, which applies if this is null."""


@dataclass(frozen=True, kw_only=True)
class Holdout:
    share: float
    first_epoch: int
    follow_up_epochs: int


@dataclass(frozen=True, kw_only=True)
class PlacementConfig:
    """Any change to these fields starts a new epoch."""

    placement: str
    is_similar: bool
    """Whether the placement serves /similar instead of /recommend."""
    lifecycle: Lifecycle
    arm_overrides: dict[str, ArmEdit]
    """The arms that were changed through the admin API."""
    arm_specs: dict[str, ArmSpec]
    """The competing arms and, if there is a holdout, `HOLDOUT_ARM`."""
    pinned_arm: str | None
    experiment: Experiment
    holdout: Holdout | None
    segment_by: list[str]
    """As configured. `Allocation.segment_by` has the keys that are in effect."""
    fallback_kind: FallbackKind
    new_item_share: float
    seed: int
    configured_lifecycle: dict[str, JsonValue]
    """The lifecycle fields that the settings named, to tell a restart from a reconfiguration."""
    configured_arm_specs: dict[str, ArmSpec]
    """The arms as the settings define them, for the same purpose."""

    @property
    def competing_arms(self) -> list[str]:
        return [name for name in self.arm_specs if name != HOLDOUT_ARM]

    @property
    def compared_arms(self) -> list[str]:
        """The competing arms that take part in the experiment."""
        return self.experiment.select_arms(self.competing_arms)

    @property
    def first_comparable_epoch(self) -> int:
        """The first epoch whose counts measure the goal metric as the experiment defines it."""
        if self.experiment.goal_metric.is_experiment_specific:
            return self.experiment.first_epoch
        return 0
