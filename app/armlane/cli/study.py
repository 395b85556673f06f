"""`armlane study`."""

import csv
from pathlib import Path

from armlane.cli.console import create_progress_bar, print_note, print_result
from armlane.cli.datasets import load_dataset
from armlane.errors import InputError
from armlane.importing.interactions import InteractionFile
from armlane.lab.study import Study
from armlane.lab.study_report import StudyReport


def write_study(
    study: Study, file: InteractionFile, output_directory: Path, process_count: int
) -> None:
    """Run `study` on `file`, and write report.html and results.csv."""
    html_path = output_directory / "report.html"
    csv_path = output_directory / "results.csv"
    if html_path.exists() or csv_path.exists():
        raise InputError(
            f"--out is {output_directory}, which already contains a study; expected a new directory"
        )
    # Counting validates every configuration, so an invalid one fails before the file is loaded.
    run_count = study.run_count
    dataset = load_dataset(file)
    output_directory.mkdir(parents=True, exist_ok=True)

    print_note(f"{run_count:,} runs of {study.epoch_count} epochs, in {process_count} processes.")
    with create_progress_bar() as progress_bar:
        pending_runs = study.run_trials(dataset, process_count)
        runs = list(progress_bar.track(pending_runs, run_count, description="Simulating"))

    report = StudyReport(study, runs)
    with csv_path.open("w", encoding="utf-8", newline="") as csv_file:
        csv.writer(csv_file).writerows(report.generate_csv_rows())
    html_path.write_text(report.render_html(file.path.name), encoding="utf-8")
    print_result(f"Wrote {html_path} and {csv_path}.")
