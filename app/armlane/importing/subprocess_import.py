"""Runs an import in a child process, so that its caller loads no parser and keeps no memory."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from armlane.importing.options import ImportRequest
from armlane.importing.report import ImportListener, ImportSummary
from armlane.settings import Settings


class ImportOutcome(NamedTuple):
    summary: ImportSummary
    notes: list[str]


def import_in_subprocess(settings: Settings, request: ImportRequest) -> ImportOutcome:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_import_file, settings, request).result()


def _import_file(settings: Settings, request: ImportRequest) -> ImportOutcome:
    from armlane.importing.importer import FileImporter

    notes: list[str] = []
    listener = ImportListener(on_note=notes.append)
    summary = FileImporter(settings=settings, request=request, listener=listener).import_file()
    return ImportOutcome(summary=summary, notes=notes)
