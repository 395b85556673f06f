"""`armlane report`."""

from contextlib import closing

from rich.table import Table

from armlane.cli.console import create_table, stdout_console
from armlane.data.context import format_context
from armlane.reporting.builder import ReportBuilder
from armlane.reporting.schemas import Report
from armlane.settings import Settings
from armlane.storage.sql.database import Database


def load_report(
    settings: Settings, placement: str, experiment_number: int | None, control: str | None
) -> Report:
    with closing(Database.open_existing(settings)) as database:
        return ReportBuilder(settings, database).build_report(placement, experiment_number, control)


def print_report(report: Report) -> None:
    stdout_console.print(report.verdict.sentence, "\n", style="bold")
    stdout_console.print(_create_lift_table(report), "")
    stdout_console.print(_create_figure_table(report))
    for segment, shares in report.segments.items():
        shares_text = ", ".join(f"{arm} {share:.0%}" for arm, share in shares.items())
        stdout_console.print(f"In {format_context(segment)}: {shares_text}")
    if report.holdout:
        stdout_console.print(f"\nAgainst the holdout: {report.holdout.lift}")
    for check in report.health:
        if not check.ok:
            stdout_console.print(f"\nWarning: {check.detail}")
    if unchecked_names := [check.name for check in report.health if not check.has_data]:
        stdout_console.print(f"\nNo data to check: {', '.join(unchecked_names)}")


def _create_lift_table(report: Report) -> Table:
    headings = ["Arm", "Users", report.metric_label, f"Lift over {report.control}"]
    rows = {
        name: [f"{arm.users:,}", report.format_rate(name), str(arm.lift or "-")]
        for name, arm in report.arms.items()
    }
    return create_table(headings, rows)


def _create_figure_table(report: Report) -> Table:
    rows = {
        name: [f"{arm.users + arm.provisional_users:,}", *report.format_figures(name)]
        for name, arm in report.arms.items()
    }
    return create_table(["So far", "Users", *report.figure_labels], rows)
