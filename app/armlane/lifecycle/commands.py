"""Combines the settings, earlier overrides and an administrator's command into a configuration."""

from collections.abc import Collection
from typing import Literal

from pydantic import Field, JsonValue

from armlane.arms.remote import Remote
from armlane.arms.spec import ArmSpec
from armlane.common.frozen_model import FrozenModel
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.errors import ErrorCode, InputError
from armlane.lifecycle.placement_config import (
    ArmEdit,
    Experiment,
    ExperimentSpec,
    Holdout,
    PlacementConfig,
)
from armlane.lifecycle.routing_config import DEFAULT_LIFECYCLE, Lifecycle, RoutingConfig
from armlane.lifecycle.value_cap import DEFAULT_VALUE_CAP


class Command(FrozenModel):
    """An administrator's change to one placement. Whatever it omits stays unchanged."""

    placement: str = DEFAULT_PLACEMENT
    lifecycle: dict[str, JsonValue] = Field({})
    """New values for fields of `Lifecycle`."""
    arms: dict[str, ArmEdit] = Field({})
    pin: str | Literal[False] | None = None
    """The arm that gets all traffic. False removes the pin."""
    experiment: ExperimentSpec | None = None
    """An experiment to start."""


def resolve_placement_config(
    routing: RoutingConfig, previous: PlacementConfig | None, epoch: int, command: Command
) -> PlacementConfig:
    """Return the configuration of `command.placement` in `epoch`.

    `routing` is that placement's entry of `RoutingConfig.resolve_placements`. The most recent
    change applies: a command outlives a restart, but not a change to the same setting.
    """
    explicit_fields = routing.model_fields_set.intersection(Lifecycle.model_fields)
    configured_lifecycle = routing.model_dump(mode="json", include=explicit_fields)
    lifecycle = _resolve_lifecycle(configured_lifecycle, previous, command)

    configured_specs = routing.get_all_specs()
    arm_overrides = _inherit_arm_overrides(routing, configured_specs, previous)
    for name, edit in _list_arm_edits(command, routing, arm_overrides).items():
        arm_overrides[name] = _merge_arm_edit(name, edit, arm_overrides.get(name), configured_specs)

    effective_routing = apply_overrides(routing, lifecycle, arm_overrides)
    arms = effective_routing.get_competing_arms()
    return PlacementConfig(
        placement=command.placement,
        is_similar=routing.is_similar_placement(command.placement),
        lifecycle=lifecycle,
        arm_overrides=arm_overrides,
        arm_specs=effective_routing.get_served_specs(),
        pinned_arm=_resolve_pinned_arm(previous, command, arms),
        experiment=_resolve_experiment(effective_routing, previous, epoch, command.experiment),
        holdout=_resolve_holdout(routing, previous, epoch),
        segment_by=routing.segment_by,
        fallback_kind=routing.fill,
        new_item_share=routing.new_item_share,
        seed=routing.seed,
        configured_lifecycle=configured_lifecycle,
        configured_arm_specs=configured_specs,
    )


def apply_overrides(
    routing: RoutingConfig, lifecycle: Lifecycle, arm_overrides: dict[str, ArmEdit]
) -> RoutingConfig:
    """Return the routing that is in effect, or raise InputError if the overrides are invalid."""
    inactive_arms = {name for name, edit in arm_overrides.items() if edit.state != "active"}
    known_arms = dict.fromkeys([*routing.arms, *arm_overrides])
    arms = [name for name in known_arms if name not in inactive_arms]
    if not arms:
        raise InputError(
            f"All arms ({', '.join(known_arms)}) would be paused or retired; "
            "expected at least one active arm"
        )
    overridden_settings = {
        name: edit.settings for name, edit in arm_overrides.items() if edit.settings is not None
    }
    arm_changes = {
        "arms": arms,
        "offline_arms": [name for name in routing.offline_arms if name not in inactive_arms],
        "arm": routing.arm | overridden_settings,
    }
    return routing.apply_changes(dict(lifecycle) | arm_changes)


def _resolve_lifecycle(
    configured: dict[str, JsonValue], previous: PlacementConfig | None, command: Command
) -> Lifecycle:
    if previous is None:
        return DEFAULT_LIFECYCLE.apply_changes(configured | command.lifecycle)
    reconfigured = dict(configured.items() - previous.configured_lifecycle.items())
    return previous.lifecycle.apply_changes(reconfigured | command.lifecycle)


def _inherit_arm_overrides(
    routing: RoutingConfig, configured_specs: dict[str, ArmSpec], previous: PlacementConfig | None
) -> dict[str, ArmEdit]:
    """Return the previous overrides, except those of arms whose settings have changed."""
    if previous is None:
        return {}
    arm_overrides = {
        name: edit
        for name, edit in previous.arm_overrides.items()
        if previous.configured_arm_specs.get(name) == configured_specs.get(name)
    }
    return _drop_invalid_overrides(routing, arm_overrides)


def _drop_invalid_overrides(
    routing: RoutingConfig, arm_overrides: dict[str, ArmEdit]
) -> dict[str, ArmEdit]:
    """New settings can invalidate an override, for example by removing an ensemble's member."""
    if _are_overrides_valid(routing, arm_overrides):
        return arm_overrides
    valid_overrides: dict[str, ArmEdit] = {}
    # Active arms go first, because pausing an arm is valid only while another is active.
    for name in sorted(arm_overrides, key=lambda name: arm_overrides[name].state != "active"):
        extended_overrides = valid_overrides | {name: arm_overrides[name]}
        if _are_overrides_valid(routing, extended_overrides):
            valid_overrides = extended_overrides
    return valid_overrides


def _are_overrides_valid(routing: RoutingConfig, arm_overrides: dict[str, ArmEdit]) -> bool:
    try:
        apply_overrides(routing, DEFAULT_LIFECYCLE, arm_overrides)
    except InputError:
        return False
    return True


def _list_arm_edits(
    command: Command, routing: RoutingConfig, arm_overrides: dict[str, ArmEdit]
) -> dict[str, ArmEdit]:
    """Return the command's edits, and one that activates each inactive arm of its experiment."""
    if command.experiment is None or command.experiment.arms is None:
        return command.arms
    active_arms = apply_overrides(routing, DEFAULT_LIFECYCLE, arm_overrides).arms
    inactive_arms = [name for name in command.experiment.arms if name not in active_arms]
    return dict.fromkeys(inactive_arms, ArmEdit(state="active")) | command.arms


def _merge_arm_edit(
    name: str, edit: ArmEdit, previous_edit: ArmEdit | None, configured_arms: Collection[str]
) -> ArmEdit:
    """An edit without settings keeps those of `previous_edit`."""
    if edit.settings is not None:
        return edit
    if previous_edit is not None:
        return ArmEdit(state=edit.state, settings=previous_edit.settings)
    if edit.state != "active":
        _require_arm(name, configured_arms)
    return edit


def _resolve_pinned_arm(
    previous: PlacementConfig | None, command: Command, arms: list[str]
) -> str | None:
    if command.pin is False:
        return None
    if command.pin is not None:
        _require_arm(command.pin, arms)
        return command.pin
    if previous is not None and previous.pinned_arm in arms:
        return previous.pinned_arm
    return None


def _resolve_experiment(
    routing: RoutingConfig,
    previous: PlacementConfig | None,
    epoch: int,
    requested: ExperimentSpec | None,
) -> Experiment:
    if previous is None:
        return Experiment(first_epoch=epoch)

    spec = requested or _find_restart_spec(routing, previous)
    if spec is None:
        return previous.experiment
    if requested and requested.control:
        _require_arm(requested.control, requested.select_arms(routing.get_competing_arms()))
    _validate_interleaved_arms(spec, routing)

    fields = spec.model_dump(include=set(ExperimentSpec.model_fields), exclude_none=True)
    defaults = {
        "control": spec.arms[0] if spec.arms else None,
        "value_cap": DEFAULT_VALUE_CAP if spec.needs_value_cap else None,
        "follow_up_epochs": routing.follow_up_epochs if spec.sticky else 1,
    }
    position = {"number": previous.experiment.number + 1, "first_epoch": epoch}
    return Experiment.model_validate(defaults | fields | position)


def _find_restart_spec(routing: RoutingConfig, previous: PlacementConfig) -> ExperimentSpec | None:
    """Return the experiment that replaces the running one, or None if that can continue."""
    experiment = previous.experiment
    arms = experiment.select_arms(routing.get_competing_arms())
    if experiment.arms and set(arms) != set(experiment.arms):
        if len(arms) < 2:
            return ExperimentSpec()
        control = experiment.control if experiment.control in arms else None
        return experiment.model_copy(update={"arms": arms, "control": control})
    if experiment.is_interleaved and _count_remote_arms(routing, arms) > 1:
        return ExperimentSpec()
    is_reassigned = previous.compared_arms != arms or previous.seed != routing.seed
    # Users cannot keep their arms, so the comparison has to restart.
    return experiment if experiment.sticky and is_reassigned else None


def _validate_interleaved_arms(spec: ExperimentSpec, routing: RoutingConfig) -> None:
    if spec.is_interleaved and _count_remote_arms(routing, spec.arms or []) > 1:
        raise InputError(
            f"both of {spec.arms} are remote; expected at most one with design='interleaved'",
            field="arms",
        )


def _count_remote_arms(routing: RoutingConfig, arms: Collection[str]) -> int:
    specs = routing.get_competing_specs()
    return sum(issubclass(specs[arm].arm_type, Remote) for arm in arms)


def _resolve_holdout(
    routing: RoutingConfig, previous: PlacementConfig | None, epoch: int
) -> Holdout | None:
    if not routing.holdout:
        return None
    if previous is not None and previous.holdout is not None:
        has_same_users = previous.holdout.share == routing.holdout and previous.seed == routing.seed
        if has_same_users:
            return previous.holdout
    return Holdout(
        share=routing.holdout, first_epoch=epoch, follow_up_epochs=routing.follow_up_epochs
    )


def _require_arm(name: str, arms: Collection[str]) -> None:
    if name not in arms:
        raise InputError(
            f"There is no active arm {name!r}; expected one of {', '.join(arms)}",
            code=ErrorCode.UNKNOWN_ARM,
        )
