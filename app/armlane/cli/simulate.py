"""`armlane simulate` and `armlane replay`."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from rich.console import Console
from rich.table import Table

from armlane.cli.console import (
    create_progress_bar,
    create_share_bar,
    create_share_legend,
    create_table,
    get_console_above_progress_bar,
    stderr_console,
    stdout_console,
)
from armlane.cli.datasets import load_dataset
from armlane.client import Client
from armlane.importing.interactions import InteractionFile
from armlane.lab.dataset import RatingsDataset
from armlane.lab.replay import Replay
from armlane.lab.runner import EpochResult, SimulationBackend, run_simulation
from armlane.lab.simulation import Simulation
from armlane.lab.user_simulator import StartCondition, UserBehaviour, UserSimulator
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.stats.counts import Totals

type BackendFactory = Callable[[Callable[[float], None]], SimulationBackend]
"""Receives a function that advances the progress bar by a fraction of an epoch."""


@dataclass(frozen=True, kw_only=True)
class SimulationRun:
    """The parameters of a run that do not depend on its backend."""

    start: StartCondition
    epoch_count: int
    seed: int = 0
    behaviour: UserBehaviour | None = None
    as_json: bool = False


def simulate_file(run: SimulationRun, file: InteractionFile, config: RoutingConfig) -> None:
    dataset = load_dataset(file)
    _run_and_print(run, dataset, lambda _: Simulation(config, dataset.catalogue))


def replay_file(run: SimulationRun, file: InteractionFile, url: str, admin_key: str) -> None:
    with Client(url, admin_key) as client:
        client.call("GET", "/admin/stats")  # A wrong URL or key fails before the file is loaded.
        replay_dataset(run, load_dataset(file), client)


def replay_dataset(run: SimulationRun, dataset: RatingsDataset, client: Client) -> None:
    """The epochs have the service's numbers. Loading the initial data ends the running one."""
    first_epoch = client.call("GET", "/admin/stats")["epoch"] + 1
    _run_and_print(run, dataset, partial(Replay, client, dataset.catalogue), first_epoch)


def _run_and_print(
    run: SimulationRun,
    dataset: RatingsDataset,
    create_backend: BackendFactory,
    first_epoch: int = 1,
) -> None:
    """Print a line for each epoch as it ends, and then the totals by arm."""
    rng = np.random.default_rng(run.seed)
    users = UserSimulator(dataset.interactions, run.start, rng, run.behaviour)
    console = stderr_console if run.as_json else stdout_console
    epoch_console = get_console_above_progress_bar(console)

    results: list[EpochResult] = []
    with create_progress_bar() as progress_bar:
        task = progress_bar.add_task("Simulating", total=run.epoch_count)
        backend = create_backend(partial(progress_bar.advance, task))
        for index, result in enumerate(run_simulation(backend, users, run.epoch_count)):
            results.append(result)
            progress_bar.update(task, completed=index + 1)
            _print_epoch(epoch_console, first_epoch + index, result, with_heading=index == 0)

    console.print("", create_totals_table(backend.get_totals(), results[-1].shares))
    if run.as_json:
        print(json.dumps(_serialise_results(results)))


def _print_epoch(
    console: Console, epoch_number: int, result: EpochResult, *, with_heading: bool
) -> None:
    if with_heading:
        console.print("Epoch    Hits  Recall ", create_share_legend(list(result.shares)))
    numbers = f"{epoch_number:5} {result.hits:7,} {result.recall:7.2%} "
    console.print(numbers, create_share_bar(result.shares), soft_wrap=True)


def create_totals_table(
    totals_by_arm: Mapping[str, Totals], last_shares: Mapping[str, float]
) -> Table:
    rows = {
        arm: [
            f"{totals.served:,}",
            f"{totals.hits:,}",
            f"{totals.hits / totals.served:.1%}" if totals.served else "-",
            f"{totals.fallbacks:,}",
            f"{last_shares.get(arm, 0):.0%}",
        ]
        for arm, totals in totals_by_arm.items()
    }
    return create_table(["Arm", "Served", "Hits", "Hit rate", "Fallbacks", "Last share"], rows)


def _serialise_results(results: Sequence[EpochResult]) -> dict[str, object]:
    return {
        "hits": [result.hits for result in results],
        "recall": [result.recall for result in results],
        "shares": [result.shares for result in results],
    }
