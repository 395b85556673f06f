"""A comparison of single arms, of every case under every bandit, and of their settings.

It follows Redondo Almagro's master's thesis (UAM, 2020).
"""

import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armlane.common.jit import compile_kernels
from armlane.lab.dataset import RatingsDataset
from armlane.lab.runner import EpochResult, run_simulation
from armlane.lab.simulation import Simulation
from armlane.lab.user_simulator import StartCondition, UserBehaviour, UserSimulator
from armlane.lifecycle.routing_config import (
    AB_TEST_CASE,
    BANDIT_AB_TEST_CASE,
    FULL_BANDIT_CASE,
    OFFLINE_EVALUATION_CASE,
    RoutingConfig,
)

SINGLE_ARM_GROUP = "Single arms"
FIXED_CASE_GROUPS = {
    OFFLINE_EVALUATION_CASE: "Case 1: offline evaluation",
    AB_TEST_CASE: "Case 2: A/B test",
}
BANDIT_CASE_GROUPS = {
    BANDIT_AB_TEST_CASE: "Case 3: bandit A/B test",
    FULL_BANDIT_CASE: "Case 4: full bandit",
}


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """The values to try for one setting."""

    setting: str
    """A dotted path into `RoutingConfig`."""
    symbol: str
    values: Sequence[float]
    bandit: str
    case: int = FULL_BANDIT_CASE


SWEEPS = (
    Sweep(
        setting="bandits.epsilon_greedy.epsilon",
        symbol="ε",
        values=(0, 0.03, 0.1, 0.3, 1),
        bandit="epsilon_greedy",
    ),
    Sweep(setting="bandits.ucb.c", symbol="c", values=(0, 0.1, 0.5, 1.4, 5), bandit="ucb"),
    Sweep(
        setting="bandits.exp3.gamma", symbol="γ", values=(0.003, 0.03, 0.1, 0.3, 1), bandit="exp3"
    ),
    Sweep(
        setting="bandits.thompson.discount",
        symbol="discount",
        values=(0.1, 0.5, 0.75, 0.9, 1),
        bandit="thompson",
    ),
    Sweep(
        setting="traffic_fraction",
        symbol="x",
        values=(0.05, 0.1, 0.2, 0.5, 1),
        bandit="thompson",
        case=AB_TEST_CASE,
    ),
)


class Trial(NamedTuple):
    """One configuration under one start condition. It is run once for each seed."""

    start: StartCondition
    group: str
    name: str
    config: RoutingConfig


@dataclass(frozen=True, kw_only=True)
class Study:
    config: RoutingConfig
    """The configuration that every trial modifies."""
    bandits: Sequence[str]
    starts: Sequence[StartCondition]
    seed_count: int
    epoch_count: int
    behaviour: UserBehaviour
    sweeps: Sequence[Sweep]
    """They run under the first start condition only."""

    @property
    def arm_names(self) -> list[str]:
        return list(self.config.get_all_specs())

    @property
    def run_count(self) -> int:
        return len(self.list_trials()) * self.seed_count

    def list_trials(self) -> list[Trial]:
        trials: list[Trial] = []
        for start in self.starts:
            trials += self._generate_strategy_trials(start)
        for sweep in self.sweeps:
            trials += self._generate_sweep_trials(sweep)
        return trials

    def run_trials(
        self, dataset: RatingsDataset, process_count: int
    ) -> Iterator[list[EpochResult]]:
        """Yield the result of each run, ordered by trial and then by seed."""
        runs = [
            _Run(trial=trial, seed=seed, behaviour=self.behaviour, epoch_count=self.epoch_count)
            for trial in self.list_trials()
            for seed in range(self.seed_count)
        ]
        compile_kernels()  # The pool's processes then load them from the cache.
        pool = ProcessPoolExecutor(
            max_workers=process_count,
            mp_context=multiprocessing.get_context("spawn"),
            initializer=_set_process_dataset,
            initargs=(dataset,),
        )
        try:
            yield from pool.map(_execute_run, runs)
        finally:
            pool.shutdown(cancel_futures=True)

    def _generate_strategy_trials(self, start: StartCondition) -> Iterator[Trial]:
        for arm in self.arm_names:
            config = self._modify_config({"case": FULL_BANDIT_CASE, "arms": [arm]})
            yield Trial(start=start, group=SINGLE_ARM_GROUP, name=arm, config=config)
        for case, group in FIXED_CASE_GROUPS.items():
            config = self._modify_config({"case": case})
            yield Trial(start=start, group=group, name=f"case {case}", config=config)
        for case, group in BANDIT_CASE_GROUPS.items():
            for bandit in self.bandits:
                config = self._modify_config({"case": case, "bandit": bandit})
                yield Trial(start=start, group=group, name=f"case {case}, {bandit}", config=config)

    def _generate_sweep_trials(self, sweep: Sweep) -> Iterator[Trial]:
        for value in sweep.values:
            changes = {"case": sweep.case, "bandit": sweep.bandit, sweep.setting: value}
            config = self._modify_config(changes)
            yield Trial(start=self.starts[0], group=sweep.setting, name=f"{value:g}", config=config)

    def _modify_config(self, changes: Mapping[str, object]) -> RoutingConfig:
        """The keys of `changes` are dotted paths."""
        fields = self.config.model_dump()
        for path, value in changes.items():
            *parent_names, name = path.split(".")
            table = fields
            for parent_name in parent_names:
                table = table[parent_name]
            table[name] = value
        return self.config.apply_changes(fields)


class _Run(NamedTuple):
    trial: Trial
    seed: int
    behaviour: UserBehaviour
    epoch_count: int


_process_dataset: RatingsDataset
"""Set once in each process of the pool, which avoids pickling the dataset for every run."""


def _set_process_dataset(dataset: RatingsDataset) -> None:
    global _process_dataset
    _process_dataset = dataset


def _execute_run(run: _Run) -> list[EpochResult]:
    config = run.trial.config.model_copy(update={"seed": run.seed})
    simulation = Simulation(config, _process_dataset.catalogue)
    rng = np.random.default_rng(run.seed)
    users = UserSimulator(_process_dataset.interactions, run.trial.start, rng, run.behaviour)
    return list(run_simulation(simulation, users, run.epoch_count))
