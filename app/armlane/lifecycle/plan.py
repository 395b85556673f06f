"""The plan: everything that a request needs to know about its placement in one epoch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from armlane.arms.spec import ArmSpec
from armlane.data.impressions import INTERLEAVED_ARM
from armlane.lifecycle.allocation import Allocation, allocate
from armlane.lifecycle.assignment import assign_arm_indices, make_salt, select_holdout_users
from armlane.lifecycle.commands import apply_overrides
from armlane.lifecycle.placement_config import PlacementConfig
from armlane.lifecycle.routing_config import HOLDOUT_ARM, NON_HOLDOUT_ARM, RoutingConfig
from armlane.stats.counts import ArmCounts


@dataclass(frozen=True, kw_only=True)
class Plan:
    config: PlacementConfig
    allocation: Allocation
    models: dict[str, str] = field(default_factory=dict)
    """The artifact version of each arm's model. An arm that has no model is absent."""
    member_models: dict[str, list[str]] = field(default_factory=dict)
    """For each arm in `models` that has members, their artifact versions in order."""
    failures: dict[str, str] = field(default_factory=dict)
    """By arm, why its latest fit or evaluation failed."""
    held_out_hits: dict[str, float] = field(default_factory=dict)
    """By arm, the result of case 1's evaluation, which an epoch without retraining reuses."""

    @property
    def epoch(self) -> int:
        return self.allocation.epoch

    @property
    def placement(self) -> str:
        return self.config.placement

    @property
    def assignment_period(self) -> int:
        """The first epoch of the period for which users keep their arms."""
        experiment = self.config.experiment
        return experiment.first_epoch if experiment.sticky else self.epoch

    @property
    def interleaved_arms(self) -> list[str]:
        """The two arms that draft each list of `INTERLEAVED_ARM`, or none."""
        experiment = self.config.experiment
        if experiment.arms and experiment.is_interleaved and not self.config.pinned_arm:
            return experiment.arms
        return []

    def assign_arms(self, user_ids: Sequence[str], contexts: Sequence[str]) -> list[str]:
        """Return each user's arm name, which can also be `HOLDOUT_ARM` or `INTERLEAVED_ARM`."""
        config = self.config
        salt = make_salt(config.seed, self.assignment_period, config.placement)
        arm_indices = assign_arm_indices(self.allocation, user_ids, contexts, salt)
        arms = [*self.allocation.shares, HOLDOUT_ARM]
        if self.interleaved_arms:
            arm_indices[:] = 0
            arms = [INTERLEAVED_ARM, HOLDOUT_ARM]
        if config.holdout and not config.pinned_arm:
            is_held_out = select_holdout_users(user_ids, config.holdout.share, config.seed)
            arm_indices[is_held_out] = len(arms) - 1
        return [arms[index] for index in arm_indices.tolist()]

    def get_probabilities(self, segment: str) -> dict[str, float]:
        """Return the assignment probability of each arm, and of each side of the holdout.

        A competing arm's probability is conditional on the user being outside the holdout.
        """
        shares = self.allocation.get_shares(segment)
        if self.interleaved_arms:
            shares = dict.fromkeys(shares, 0.0) | {INTERLEAVED_ARM: 1.0}
        holdout = self.config.holdout
        if holdout is None:
            return shares
        return shares | {HOLDOUT_ARM: holdout.share, NON_HOLDOUT_ARM: 1 - holdout.share}


@dataclass(frozen=True, kw_only=True)
class TrainingResults:
    """The outcome of fitting. It is keyed by spec, because arms with equal specs share a model."""

    model_versions: Mapping[ArmSpec, str] = field(default_factory=dict)
    """The latest artifact version of each spec, members included."""
    failures: Mapping[ArmSpec, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class OfflineEvaluationResults:
    """The outcome of case 1's evaluation of one placement, by arm."""

    held_out_hits: Mapping[str, float] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)


def build_plan(
    routing: RoutingConfig,
    config: PlacementConfig,
    *,
    epoch: int,
    previous: Plan | None,
    counts: Iterable[ArmCounts],
    training: TrainingResults,
    evaluation: OfflineEvaluationResults,
) -> Plan:
    """Return the plan of `config.placement` for `epoch`.

    `routing` is what `config` was resolved from. `counts` are the placement's, from
    `config.first_comparable_epoch` on.
    """
    allocation = allocate(
        apply_overrides(routing, config.lifecycle, config.arm_overrides),
        epoch=epoch,
        previous=previous.allocation if previous else None,
        counts=counts,
        metric=config.experiment.goal_metric,
        held_out_hits=evaluation.held_out_hits,
        experiment_first_epoch=config.experiment.first_epoch,
    )
    versions = training.model_versions
    servable_specs = {
        arm: spec
        for arm, spec in config.arm_specs.items()
        if spec in versions and all(member in versions for member in spec.members)
    }
    return Plan(
        config=config,
        allocation=_override_shares(allocation, config),
        models={arm: versions[spec] for arm, spec in servable_specs.items()},
        member_models={
            arm: [versions[member] for member in spec.members]
            for arm, spec in servable_specs.items()
            if spec.members
        },
        failures=dict(evaluation.failures) | _collect_fit_failures(config, training.failures),
        held_out_hits=dict(evaluation.held_out_hits),
    )


def _override_shares(allocation: Allocation, config: PlacementConfig) -> Allocation:
    """Apply the pin or the even split of `config`, which take precedence over the case."""
    experiment = config.experiment
    arms = config.compared_arms
    if config.pinned_arm:
        arms = [config.pinned_arm]
        reason = f"all traffic is pinned to {config.pinned_arm}"
    elif experiment.is_interleaved:
        reason = f"experiment {experiment.number} interleaves {' and '.join(arms)}"
    elif experiment.sticky:
        reason = f"users keep their arm for the whole of experiment {experiment.number}"
    elif experiment.arms:
        reason = f"experiment {experiment.number} splits the traffic evenly"
    else:
        return allocation
    shares = {arm: (arm in arms) / len(arms) for arm in allocation.shares}
    return replace(allocation, shares=shares, reason=reason, segment_by=[], segment_shares={})


def _collect_fit_failures(
    config: PlacementConfig, failures: Mapping[ArmSpec, str]
) -> dict[str, str]:
    """Return each arm's own failure or, without one, that of its first failed member."""
    failures_by_arm = {}
    for arm, spec in config.arm_specs.items():
        failed_specs = [candidate for candidate in (spec, *spec.members) if candidate in failures]
        if failed_specs:
            failures_by_arm[arm] = failures[failed_specs[0]]
    return failures_by_arm
