"""`armlane backtest`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from armlane.cli.console import create_progress_bar, create_table, print_note, stdout_console
from armlane.client import Client
from armlane.errors import InputError
from armlane.importing.interactions import InteractionFile
from armlane.lab.backtest import BacktestBackend, BacktestLog, run_backtest
from armlane.lab.backtest_backends import HttpBackend, InProcessBackend
from armlane.lab.backtest_report import BacktestSummary, render_report, summarise_results
from armlane.settings import Settings
from armlane.storage.api_keys import load_existing_key


@contextmanager
def open_backend(settings: Settings, url: str | None) -> Iterator[BacktestBackend]:
    if url is None:
        yield InProcessBackend(settings.routing)
    else:
        with Client(url, load_existing_key(settings, "admin_key")) as client:
            yield HttpBackend(client)


def present_backtest(
    file: InteractionFile,
    backend: BacktestBackend,
    *,
    queries_per_epoch: int,
    seed: int,
    report_path: Path | None,
    as_json: bool,
) -> None:
    if report_path and (report_path.exists() or not report_path.parent.is_dir()):
        raise InputError(f"--report is {report_path}; expected a new file in an existing directory")
    log = BacktestLog.from_batch(file.read_events())
    for description in file.reader.rejections.describe_reasons():
        print_note(description)
    print_note(f"Replaying {len(log.events.timestamps):,} events in time order.")

    with create_progress_bar() as progress_bar:
        task = progress_bar.add_task("Backtesting", total=1)
        results = run_backtest(
            log,
            backend,
            queries_per_epoch,
            np.random.default_rng(seed),
            report_progress=lambda fraction: progress_bar.update(task, completed=fraction),
        )
        summaries = summarise_results(results)

    if as_json:
        print(json.dumps({name: summary._asdict() for name, summary in summaries.items()}))
    else:
        _print_table(summaries)
    if report_path:
        report_path.write_text(render_report(summaries, file.path.name), encoding="utf-8")
        print_note(f"Wrote {report_path}.")


def _print_table(summaries: Mapping[str, BacktestSummary]) -> None:
    rows = {
        name: [
            f"{summary.hit_rate:.2%}",
            f"{summary.hit_rate_low:.2%} to {summary.hit_rate_high:.2%}",
            f"{summary.ndcg:.4f}",
            f"{summary.queries:,}",
        ]
        for name, summary in summaries.items()
    }
    headings = ("Arm", "Hit rate at 10", "95% interval", "nDCG", "Queries")
    stdout_console.print(create_table(headings, rows))
