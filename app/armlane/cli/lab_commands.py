"""The commands that simulate and evaluate, on a file of ratings or on the service's log."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from armlane.cli.option_groups import expand_option_groups
from armlane.cli.options import (
    ArmNames,
    BehaviourOptions,
    ConfigPath,
    EpochCount,
    FileOptions,
    InteractionsPath,
    JsonFlag,
    PlacementName,
    PresetName,
    RoutingOptions,
    Seed,
    StartText,
    StorageOptions,
    resolve_settings,
    split_names,
)
from armlane.errors import InputError

app = Typer()
lab_command = partial(app.command, rich_help_panel="Lab")


@lab_command("demo")
@expand_option_groups
def run_demo(
    file_options: FileOptions,
    path: Annotated[
        Path | None, Option("--data", help="A file of ratings. Default: a generated shop.")
    ] = None,
    epoch_count: EpochCount = 12,
    should_exit: Annotated[bool, Option("--exit", help="Exit after the last epoch.")] = False,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="The service's port. Default: any free port.")
    ] = None,
) -> None:
    """Run a temporary service with simulated users, and show traffic moving between arms."""
    from armlane.cli.demo import present_demo

    file = file_options.open_interactions(path) if path else None
    present_demo(file, epoch_count=epoch_count, port=port, should_exit=should_exit)


@lab_command("shop")
@expand_option_groups
def run_shop(
    storage: StorageOptions,
    url: Annotated[str, Option(help="The URL of a running service.")] = "http://127.0.0.1:8000",
    port: Annotated[int, Option(min=1, max=65535, help="The shop's port.")] = 8080,
) -> None:
    """Serve an example page that shows recommendations and reports their clicks."""
    from armlane.cli.demo import serve_shop
    from armlane.storage.api_keys import load_existing_key

    api_key = load_existing_key(resolve_settings(storage), "api_key")
    serve_shop(url, api_key, port)


@lab_command("simulate")
@expand_option_groups
def run_simulate(
    path: InteractionsPath,
    routing: RoutingOptions,
    behaviour: BehaviourOptions,
    file_options: FileOptions,
    start: StartText = "users:0.05",
    epoch_count: EpochCount = 10,
    seed: Seed = 0,
    config: ConfigPath = None,
    as_json: JsonFlag = False,
) -> None:
    """Simulate the users of a ratings file against the service's logic, in process."""
    from armlane.cli.simulate import SimulationRun, simulate_file
    from armlane.lab.user_simulator import StartCondition

    run = SimulationRun(
        start=StartCondition.from_text(start),
        epoch_count=epoch_count,
        seed=seed,
        behaviour=behaviour.to_behaviour(),
        as_json=as_json,
    )
    file = file_options.open_interactions(path)
    settings = resolve_settings(routing, config=config, seed=seed)
    simulate_file(run, file, settings.routing)


@lab_command("replay")
@expand_option_groups
def run_replay(
    path: InteractionsPath,
    url: Annotated[str, Option(help="The URL of a running service whose data is disposable.")],
    storage: StorageOptions,
    behaviour: BehaviourOptions,
    file_options: FileOptions,
    start: StartText = "users:0.05",
    epoch_count: EpochCount = 10,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Simulate the same users against a running service, with the admin key in the settings."""
    from armlane.cli.simulate import SimulationRun, replay_file
    from armlane.lab.user_simulator import StartCondition
    from armlane.storage.api_keys import load_existing_key

    run = SimulationRun(
        start=StartCondition.from_text(start),
        epoch_count=epoch_count,
        seed=seed,
        behaviour=behaviour.to_behaviour(),
        as_json=as_json,
    )
    file = file_options.open_interactions(path)
    admin_key = load_existing_key(resolve_settings(storage), "admin_key")
    replay_file(run, file, url, admin_key)


@lab_command("backtest")
@expand_option_groups
def run_backtest(
    path: InteractionsPath,
    storage: StorageOptions,
    file_options: FileOptions,
    arms: ArmNames = None,
    preset: PresetName = None,
    queries: Annotated[int, Option(min=1, help="The most queries in each of ten epochs.")] = 1000,
    report: Annotated[Path | None, Option(help="A new file for an HTML report.")] = None,
    url: Annotated[
        str | None, Option(help="A new, disposable service to test. Default: each arm, in process.")
    ] = None,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Replay a log in time order, and measure how often each arm predicts the next event."""
    from armlane.cli.backtest import open_backend, present_backtest

    settings = resolve_settings(storage, preset=preset, arms=arms, seed=seed)
    file = file_options.open_interactions(path)
    with open_backend(settings, url) as backend:
        present_backtest(
            file, backend, queries_per_epoch=queries, seed=seed, report_path=report, as_json=as_json
        )


@lab_command("evaluate")
@expand_option_groups
def run_evaluate(
    file_options: FileOptions,
    storage: StorageOptions,
    path: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="A file of ratings. Default: the service's log."),
    ] = None,
    routing_texts: Annotated[
        list[str] | None,
        Option(
            "--routing",
            help="A routing to evaluate on the log, such as 'device=mobile: mf; ease'. "
            "Repeatable. Default: each arm alone.",
        ),
    ] = None,
    placement: PlacementName = "default",
    split_kind: Annotated[
        Literal["time", "random"] | None,
        Option("--split", help="How to split FILE. Default: by time, if every row has one."),
    ] = None,
    held_out_fraction: Annotated[
        float,
        Option("--held-out", min=0.001, max=0.999, help="The fraction of ratings to hold out."),
    ] = 0.2,
    list_length: Annotated[
        int, Option("--k", min=1, max=1000, help="The length of each list.")
    ] = 10,
    seed: Seed = 0,
    preset: PresetName = None,
    arms: ArmNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare arms on a file's held-out ratings, or routings on the service's log."""
    settings = resolve_settings(storage, preset=preset, arms=arms, seed=seed)
    if path is None:
        from armlane.cli.off_policy import evaluate_log

        default_routings = settings.arms if arms else []
        evaluate_log(settings, placement, routing_texts or default_routings, as_json=as_json)
    elif routing_texts:
        raise InputError(f"--routing is evaluated on the service's log; remove FILE ({path})")
    else:
        from armlane.cli.evaluate import evaluate_file

        evaluate_file(
            file_options.open_interactions(path),
            settings.routing,
            split_kind=split_kind,
            held_out_fraction=held_out_fraction,
            list_length=list_length,
            as_json=as_json,
        )


@lab_command("study")
@expand_option_groups
def run_study(
    path: InteractionsPath,
    behaviour: BehaviourOptions,
    file_options: FileOptions,
    output_directory: Annotated[
        Path, Option("--out", help="The directory for report.html and results.csv.")
    ] = Path("study"),
    starts: Annotated[
        str, Option(help="The initial training data of each series, as in `simulate --start`.")
    ] = "ratings:0.05,ratings:0.2,ratings:0.5",
    bandits: Annotated[
        str, Option(help="The bandits to compare in cases 3 and 4.")
    ] = "epsilon_greedy,thompson,ucb,exp3",
    seed_count: Annotated[
        int, Option("--seeds", min=1, max=1000, help="The number of runs of each configuration.")
    ] = 3,
    epoch_count: EpochCount = 30,
    has_sweeps: Annotated[
        bool,
        Option(
            "--sweep/--no-sweep",
            help="Also vary each bandit's main parameter, and the traffic fraction.",
        ),
    ] = True,
    process_count: Annotated[
        int | None,
        Option("--processes", min=1, help="The number of processes. Default: one for each core."),
    ] = None,
    preset: PresetName = None,
    arms: ArmNames = None,
    config: ConfigPath = None,
) -> None:
    """Simulate every arm, case and bandit, and write an HTML report and a CSV file."""
    from armlane.cli.study import write_study
    from armlane.lab.study import SWEEPS, Study
    from armlane.lab.user_simulator import StartCondition

    start_conditions = [StartCondition.from_text(text) for text in split_names(starts)]
    study = Study(
        config=resolve_settings(config=config, preset=preset, arms=arms).routing,
        bandits=split_names(bandits),
        starts=list(dict.fromkeys(start_conditions)),
        seed_count=seed_count,
        epoch_count=epoch_count,
        behaviour=behaviour.to_behaviour(),
        sweeps=SWEEPS if has_sweeps else (),
    )
    file = file_options.open_interactions(path)
    write_study(study, file, output_directory, process_count or os.cpu_count() or 1)
