"""One reader for each file format."""

from pathlib import Path

from armlane.importing.options import ImportOptions
from armlane.importing.readers.base import HeaderPredicate, TableReader
from armlane.importing.readers.delimited import DelimitedReader
from armlane.importing.readers.input_file import InputFile
from armlane.importing.readers.json_records import JsonReader
from armlane.importing.readers.parquet import ParquetReader
from armlane.importing.readers.workbook import WorkbookReader


def open_table(
    path: Path, options: ImportOptions, is_header: HeaderPredicate, *, is_flattened: bool
) -> TableReader:
    """Return the reader for the file's extension.

    `is_header` helps to choose a delimiter or a sheet. With `is_flattened`, each field of a nested
    object is a column, and each line of an order is a row.
    """
    file = InputFile(path, options.encoding)
    match file.suffix:
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            return WorkbookReader(file, options.sheet, is_header)
        case ".jsonl" | ".ndjson" | ".json":
            return JsonReader(file, is_flattened=is_flattened)
        case ".parquet" | ".pq":
            return ParquetReader(file, is_flattened=is_flattened)
        case _:
            return DelimitedReader(file, is_header)
