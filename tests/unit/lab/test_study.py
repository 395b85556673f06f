from armlane.lab.study import SWEEPS, Study
from armlane.lab.user_simulator import StartCondition, UserBehaviour
from armlane.lifecycle.routing_config import RoutingConfig

FIRST_START = StartCondition(unit="users", fraction=0.1)
SECOND_START = StartCondition(unit="ratings", fraction=0.5)


def list_trials(starts, sweeps):
    study = Study(
        config=RoutingConfig(arms=["mf"], offline_arms=["random"]),
        bandits=["ucb"],
        starts=starts,
        seed_count=1,
        epoch_count=1,
        behaviour=UserBehaviour(),
        sweeps=sweeps,
    )
    return study.list_trials()


def test_trials_cover_every_arm_and_case():
    trials = list_trials([FIRST_START], sweeps=())
    assert [(trial.name, trial.config.case, trial.config.arms) for trial in trials] == [
        ("mf", 4, ["mf"]),
        ("random", 4, ["random"]),
        ("case 1", 1, ["mf"]),
        ("case 2", 2, ["mf"]),
        ("case 3, ucb", 3, ["mf"]),
        ("case 4, ucb", 4, ["mf"]),
    ]


def test_sweep_varies_nested_setting_under_first_start_only():
    trials = list_trials([FIRST_START, SECOND_START], SWEEPS)
    sweep_trials = [trial for trial in trials if trial.group == "bandits.ucb.c"]
    assert [trial.config.bandits.ucb.c for trial in sweep_trials] == [0, 0.1, 0.5, 1.4, 5]
    assert {(trial.start, trial.config.bandit) for trial in sweep_trials} == {(FIRST_START, "ucb")}
