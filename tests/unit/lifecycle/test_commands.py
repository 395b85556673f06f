import pytest

from armlane.errors import ErrorCode, InputError
from armlane.lifecycle.commands import Command, resolve_placement_config
from armlane.lifecycle.placement_config import ArmEdit, Experiment, ExperimentSpec
from armlane.lifecycle.routing_config import RoutingConfig

ROUTING = RoutingConfig(arms=["mf", "ease"], case=2)
PAUSED = ArmEdit(state="paused")
OVERRIDES = Command(lifecycle={"case": 3}, arms={"ease": PAUSED})
STICKY_EXPERIMENT = Command(experiment=ExperimentSpec(sticky=True))
RESTART_EPOCH = 9


def apply_commands(routing, *commands):
    """Start in epoch 1, and apply one command in each further epoch."""
    config = None
    for epoch, command in enumerate([Command(), *commands], start=1):
        config = resolve_placement_config(routing, config, epoch, command)
    return config


def restart_with(routing, config):
    return resolve_placement_config(routing, config, RESTART_EPOCH, Command())


def test_command_outlives_a_restart():
    config = apply_commands(ROUTING, OVERRIDES)
    assert config.lifecycle.case == 3
    assert config.competing_arms == ["mf"]
    assert restart_with(ROUTING, config) == config


def test_changed_setting_replaces_a_command():
    routing = RoutingConfig(arms=["mf", "ease"], case=1, arm={"ease": {"max_items": 9}})
    config = restart_with(routing, apply_commands(ROUTING, OVERRIDES))
    assert config.lifecycle.case == 1
    assert config.competing_arms == ["mf", "ease"]


def test_omitted_setting_keeps_its_value():
    config = restart_with(RoutingConfig(arms=["mf", "ease"]), apply_commands(ROUTING))
    assert config.lifecycle.case == 2


def test_only_the_overrides_that_new_settings_invalidate_are_dropped():
    routing = RoutingConfig(arms=["mf", "ease", "wide"], arm={"wide": {"algorithm": "mf"}})
    ensemble = ArmEdit(state="active", settings={"algorithm": "ensemble", "of": ["mf", "wide"]})
    config = apply_commands(routing, Command(arms={"both": ensemble, "mf": PAUSED, "ease": PAUSED}))
    config = restart_with(RoutingConfig(arms=["mf", "ease"]), config)
    assert config.competing_arms == ["ease"]
    assert config.arm_overrides == {"mf": PAUSED}


def test_resumed_arm_keeps_its_settings():
    edits = [ArmEdit(state="active", settings={"factors": 64}), PAUSED, ArmEdit(state="active")]
    config = apply_commands(ROUTING, *(Command(arms={"mf": edit}) for edit in edits))
    assert config.arm_specs["mf"].settings["factors"] == 64


def test_last_active_arm_cannot_be_paused():
    with pytest.raises(InputError, match="at least one active arm"):
        apply_commands(ROUTING, Command(arms={"mf": PAUSED, "ease": PAUSED}))


@pytest.mark.parametrize(
    "command",
    [
        Command(pin="svd"),
        Command(arms={"svd": PAUSED}),
        Command(experiment=ExperimentSpec(control="svd")),
    ],
    ids=["pin", "pause", "control"],
)
def test_unknown_arm_is_rejected(command):
    with pytest.raises(InputError, match="'svd'; expected one of mf, ease") as error:
        apply_commands(ROUTING, command)
    assert error.value.code is ErrorCode.UNKNOWN_ARM


@pytest.mark.parametrize(
    ("command", "expected_pin"),
    [(Command(), "ease"), (Command(pin=False), None), (Command(arms={"ease": PAUSED}), None)],
    ids=["unchanged", "removed", "arm paused"],
)
def test_pin_lasts_until_it_is_removed_or_its_arm_leaves(command, expected_pin):
    assert apply_commands(ROUTING, Command(pin="ease"), command).pinned_arm == expected_pin


def test_experiment_starts_in_the_epoch_of_its_command():
    config = apply_commands(ROUTING, Command(), STICKY_EXPERIMENT)
    assert config.experiment == Experiment(
        sticky=True, number=2, first_epoch=3, follow_up_epochs=168
    )


@pytest.mark.parametrize("changes", [{"seed": 1}, {"arms": ["mf", "ease", "random"]}], ids=str)
def test_sticky_experiment_restarts_when_users_are_reassigned(changes):
    config = apply_commands(ROUTING, STICKY_EXPERIMENT)
    experiment = restart_with(ROUTING.apply_changes(changes), config).experiment
    assert experiment.sticky
    assert experiment.first_epoch == RESTART_EPOCH


def test_ordinary_experiment_continues_when_arms_change():
    assert apply_commands(ROUTING, Command(arms={"ease": PAUSED})).experiment.number == 1


@pytest.mark.parametrize(
    ("changes", "expected_first_epoch"),
    [({"case": 3}, 1), ({"holdout": 0.2}, RESTART_EPOCH), ({"seed": 1}, RESTART_EPOCH)],
)
def test_holdout_restarts_only_when_its_users_change(changes, expected_first_epoch):
    routing = RoutingConfig(arms=["mf"], holdout=0.1)
    config = restart_with(routing.apply_changes(changes), apply_commands(routing))
    assert config.holdout.first_epoch == expected_first_epoch


def start_experiment(**fields):
    return Command(experiment=ExperimentSpec(**fields))


def test_experiment_activates_its_arms_and_takes_the_first_as_control():
    config = apply_commands(ROUTING, OVERRIDES, start_experiment(arms=["random", "ease"]))
    assert config.competing_arms == ["mf", "ease", "random"]
    assert config.compared_arms == ["ease", "random"]
    assert config.experiment.control == "random"


def test_control_must_take_part_in_the_experiment():
    with pytest.raises(InputError, match="expected one of mf, random"):
        apply_commands(ROUTING, start_experiment(arms=["mf", "random"], control="ease"))


def test_sticky_experiment_outlasts_a_change_to_an_arm_outside_it():
    command = start_experiment(arms=["mf", "random"], sticky=True, follow_up_epochs=3)
    experiment = apply_commands(ROUTING, command, OVERRIDES).experiment
    assert (experiment.number, experiment.follow_up_epochs) == (2, 3)


@pytest.mark.parametrize(
    ("arms", "expected_arms"),
    [(["ease", "mf", "random"], ["mf", "random"]), (["ease", "mf"], None)],
)
def test_experiment_restarts_without_a_paused_arm(arms, expected_arms):
    experiment = apply_commands(ROUTING, start_experiment(arms=arms), OVERRIDES).experiment
    assert (experiment.number, experiment.arms) == (3, expected_arms)


def test_two_remote_arms_cannot_be_interleaved():
    remote = {"algorithm": "remote", "url": "http://127.0.0.1/recommend"}
    routing = RoutingConfig(arms=["a", "b"], arm={"a": remote, "b": remote})
    with pytest.raises(InputError, match="expected at most one"):
        apply_commands(routing, start_experiment(arms=["a", "b"], design="interleaved"))
