"""The root command, and the commands that run the service and manage its data."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from armlane.cli import batch, lab_commands
from armlane.cli.option_groups import expand_option_groups
from armlane.cli.options import (
    FileOptions,
    InteractionsPath,
    JsonFlag,
    PlacementName,
    RoutingOptions,
    ServerOptions,
    StorageOptions,
    resolve_settings,
    split_names,
)
from armlane.importing.options import ImportRequest

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(lab_commands.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(version("armlane"))
        raise Exit


@app.callback()
def accept_global_options(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A recommendation service that runs its own experiments."""


@app.command("serve")
@expand_option_groups
def run_serve(storage: StorageOptions, server: ServerOptions, routing: RoutingOptions) -> None:
    """Run the API and the worker, on embedded stores unless their URLs are set."""
    from armlane.runtime.launcher import serve_until_stopped

    serve_until_stopped(resolve_settings(storage, server, routing), has_worker=True)


@app.command("api")
@expand_option_groups
def run_api(storage: StorageOptions, server: ServerOptions) -> None:
    """Run the API without the worker."""
    from armlane.runtime.launcher import serve_until_stopped

    serve_until_stopped(resolve_settings(storage, server), has_worker=False)


@app.command("worker")
@expand_option_groups
def run_worker(
    storage: StorageOptions,
    routing: RoutingOptions,
    is_health_check: Annotated[
        bool, Option("--check", help="Check that a worker is running, and exit.")
    ] = False,
) -> None:
    """Run the worker without the API."""
    if is_health_check:
        from armlane.runtime.worker_process import check_worker

        check_worker(resolve_settings(storage))
    else:
        from armlane.runtime.launcher import work_until_stopped

        work_until_stopped(resolve_settings(storage, routing))


@app.command("import")
@expand_option_groups
def run_import(
    path: InteractionsPath,
    storage: StorageOptions,
    file_options: FileOptions,
    has_items: Annotated[
        bool | None,
        Option(
            "--catalogue/--no-catalogue",
            help="Read the file as items, or as interactions. Default: inferred from its header.",
        ),
    ] = None,
    title_column: Annotated[str | None, Option(help="The heading of a catalogue's titles.")] = None,
    categories_column: Annotated[
        str | None, Option(help="The heading of a catalogue's categories, separated by '|'.")
    ] = None,
    properties: Annotated[
        str | None,
        Option(help="The headings to import as item properties. Default: all other columns."),
    ] = None,
    is_replacement: Annotated[
        bool,
        Option("--replace", help="Delete the items, and clear the fields, that a catalogue lacks."),
    ] = False,
    is_forced: Annotated[
        bool,
        Option("--force", help="Accept a file without hits, or a --replace of most items."),
    ] = False,
    is_dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the file is parsed, and store nothing.")
    ] = False,
    rejects_path: Annotated[
        Path | None,
        Option("--rejects", help="The file for rejected rows. Default: in the data directory."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Import past interactions or a catalogue. The service may be running."""
    from armlane.cli.importing import import_file

    request = ImportRequest(
        path=path,
        options=file_options.to_import_options(
            title_column=title_column, categories_column=categories_column
        ),
        is_catalogue=has_items,
        property_headings=split_names(properties) if properties else None,
        is_replacement=is_replacement,
        is_forced=is_forced,
        is_dry_run=is_dry_run,
        rejects_path=rejects_path,
    )
    import_file(resolve_settings(storage), request, as_json=as_json)


@app.command("imports")
@expand_option_groups
def run_imports(
    storage: StorageOptions,
    undone_id: Annotated[
        int | None,
        Option("--undo", metavar="ID", min=1, max=2**31 - 1, help="Remove this import's events."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the imports of interactions, or undo one. The service may be running."""
    from armlane.cli.importing import print_imports, undo_import

    if undone_id is None:
        print_imports(resolve_settings(storage), as_json=as_json)
    else:
        undo_import(resolve_settings(storage), undone_id, as_json=as_json)


@app.command("report")
@expand_option_groups
def run_report(
    storage: StorageOptions,
    placement: PlacementName = "default",
    experiment_number: Annotated[
        int | None,
        Option("--experiment", help="The experiment's number. Default: the running one."),
    ] = None,
    control: Annotated[str | None, Option(help="The arm to measure lifts against.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show an experiment's verdict and its evidence."""
    from armlane.cli.reporting import load_report, print_report

    report = load_report(resolve_settings(storage), placement, experiment_number, control)
    if as_json:
        print(report.model_dump_json())
    else:
        print_report(report)


@app.command("export")
@expand_option_groups
def run_export(
    kind: Annotated[
        Literal["feedback", "recommendations"], Argument(help="The records to export.")
    ],
    storage: StorageOptions,
    is_verbatim: Annotated[
        bool,
        Option("--verbatim", help="Do not escape text that a spreadsheet would run as a formula."),
    ] = False,
    user_id: Annotated[
        str | None, Option("--user", metavar="ID", help="Export only this user's records.")
    ] = None,
) -> None:
    """Write stored records to standard output, as CSV."""
    from armlane.cli.exporting import export_records

    export_records(resolve_settings(storage), kind, is_verbatim=is_verbatim, user_id=user_id)


app.command("batch")(batch.run_batch)


@app.command("backup")
@expand_option_groups
def run_backup(
    path: Annotated[Path, Argument(metavar="FILE", help="The backup file to create.")],
    storage: StorageOptions,
) -> None:
    """Copy all stored data to a new file. The service may be running."""
    from armlane.cli.maintenance import back_up_database

    back_up_database(resolve_settings(storage), path)


@app.command("restore")
@expand_option_groups
def run_restore(
    path: Annotated[Path, Argument(metavar="FILE", help="A file from `armlane backup`.")],
    storage: StorageOptions,
) -> None:
    """Load a backup into a new SQLite or PostgreSQL database."""
    from armlane.cli.maintenance import restore_database

    restore_database(resolve_settings(storage), path)


@app.command("rotate-keys")
@expand_option_groups
def run_key_rotation(
    storage: StorageOptions,
    is_final_step: Annotated[bool, Option("--finish", help="Revoke the previous keys.")] = False,
) -> None:
    """Replace the generated keys. The previous keys stay valid until --finish."""
    from armlane.cli.maintenance import generate_new_keys, revoke_previous_keys

    settings = resolve_settings(storage)
    if is_final_step:
        revoke_previous_keys(settings)
    else:
        generate_new_keys(settings)
