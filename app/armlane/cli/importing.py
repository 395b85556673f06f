"""`armlane import` and `armlane imports`."""

import json
from contextlib import closing

from armlane.cli.console import create_progress_bar, print_note, print_result
from armlane.common.clock import convert_to_datetime
from armlane.importing.options import ImportRequest
from armlane.importing.report import ImportListener, ImportSummary, ImportView
from armlane.settings import Settings
from armlane.storage.sql.database import Database
from armlane.storage.sql.engines import get_sqlite_path, resolve_database_url
from armlane.storage.sql.import_repository import ImportRecord, ImportRepository
from armlane.storage.sql.import_writer import ImportWriter


def import_file(settings: Settings, request: ImportRequest, *, as_json: bool) -> None:
    from armlane.importing.importer import FileImporter

    print_note(f"Installation: {_describe_database(settings)}")
    with create_progress_bar() as progress_bar:
        task = progress_bar.add_task("Importing", total=1)
        listener = ImportListener(
            on_note=print_note,
            on_progress=lambda fraction: progress_bar.update(task, completed=fraction),
        )
        summary = FileImporter(settings=settings, request=request, listener=listener).import_file()
    if summary.import_id is not None:
        print_note(f"To undo this import, run `armlane imports --undo {summary.import_id}`.")
    if as_json:
        _print_summary_document(summary)
    else:
        verb = "Would import" if request.is_dry_run else "Imported"
        users = f"{summary.user_count:,} users and " if summary.user_count else ""
        print_result(f"{verb} {summary.row_count:,} rows, of {users}{summary.item_count:,} items.")


def print_imports(settings: Settings, *, as_json: bool) -> None:
    with closing(Database.open_existing(settings)) as database:
        records = ImportRepository(database).list_imports()
    if as_json:
        print(json.dumps([_create_document(record) for record in records]))
        return
    print_note(f"Installation: {_describe_database(settings)}")
    for record in records:
        print_result(_describe_import(record))


def undo_import(settings: Settings, import_id: int, *, as_json: bool) -> None:
    with closing(Database.open_existing(settings)) as database:
        print_note(f"Installation: {_describe_database(settings)}")
        record = ImportWriter(database).undo_import(import_id)
    if as_json:
        print(json.dumps(_create_document(record)))
    else:
        print_result(_describe_import(record))


def _describe_database(settings: Settings) -> str:
    """Omit the credentials, which a URL can also hold in its query."""
    url = resolve_database_url(settings)
    if path := get_sqlite_path(url):
        return f"{path.resolve()}{'' if path.exists() else ' (new)'}"
    return f"PostgreSQL database {url.database!r} on {url.host or 'this machine'}"


def _print_summary_document(summary: ImportSummary) -> None:
    document = {
        "rows": summary.row_count,
        "users": summary.user_count,
        "items": summary.item_count,
        "rejected": summary.rejected_count,
    }
    print(json.dumps(document))


def _create_document(record: ImportRecord) -> dict[str, object]:
    return ImportView.from_record(record).model_dump(mode="json")


def _describe_import(record: ImportRecord) -> str:
    return (
        f"{record.id}  {convert_to_datetime(record.imported_at):%Y-%m-%d %H:%M} UTC  "
        f"{record.status}  {record.source}: {record.row_count:,} rows, "
        f"of {record.user_count:,} users and {record.item_count:,} items"
    )
