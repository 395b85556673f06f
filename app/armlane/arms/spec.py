"""The serialisable description of an arm."""

from collections.abc import Iterable

from pydantic import Field, JsonValue

from armlane.arms.base import Arm
from armlane.arms.registry import load_algorithms
from armlane.common.frozen_model import FrozenModel


class ArmSpec(FrozenModel):
    """How an arm is fitted. Arms with equal specs share one model, across all placements."""

    algorithm: str
    settings: dict[str, JsonValue]
    members: list[ArmSpec] = Field([])
    """The specs of the arm's `member_names`, in the same order."""

    def __hash__(self) -> int:
        # The other fields are unhashable, and an installation has few specs for each algorithm.
        return hash(self.algorithm)

    @property
    def arm_type(self) -> type[Arm]:
        return load_algorithms()[self.algorithm]

    def build_arm(self) -> Arm:
        return self.arm_type.model_validate(self.settings)


def list_in_fit_order(specs: Iterable[ArmSpec]) -> list[ArmSpec]:
    """Return `specs` and their members without duplicates, each after all of its members."""
    ordered_specs: list[ArmSpec] = []
    for spec in specs:
        ordered_specs += list_in_fit_order(spec.members)
        ordered_specs.append(spec)
    return list(dict.fromkeys(ordered_specs))
