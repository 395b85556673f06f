"""Reads JSON Lines, and JSON documents that hold an array of objects."""

from functools import cached_property
from typing import Any

from pydantic_core import from_json

from armlane.errors import InputError
from armlane.importing.readers.cell_format import is_record_list
from armlane.importing.readers.input_file import ProgressCallback
from armlane.importing.readers.records import NumberedRecords, RecordReader
from armlane.importing.vocabulary import is_heading_kind

_PREFIX_LENGTH = 1 << 20


class JsonReader(RecordReader):
    """A document is read whole, and a record's line number is its position in the array."""

    def describe_format(self) -> str:
        return "JSON Lines" if self._document_records is None else "JSON"

    def read_records(self, on_progress: ProgressCallback | None) -> NumberedRecords:
        if self._document_records is not None:
            yield from enumerate(self._document_records, start=1)
            return
        blocks = self.file.read_text_blocks(on_progress)
        lines = (line for block in blocks for line in block.removesuffix("\n").split("\n"))
        for line_number, line in enumerate(lines, start=1):
            record = _parse_object(line.strip() or "{}")
            if record is None:
                raise InputError(
                    f"{self.file.path}, line {line_number}: expected one complete JSON object"
                )
            yield line_number, record

    @cached_property
    def _document_records(self) -> list[dict[str, Any]] | None:
        """None if the file is JSON Lines."""
        first_line, _, rest = self.file.read_text(_PREFIX_LENGTH).strip().partition("\n")
        if not first_line or (rest and _parse_object(first_line) is not None):
            return None
        try:
            document = from_json(self.file.read_text())
        except ValueError as error:
            raise InputError(f"{self.file.path} is not valid JSON: {error}") from None
        records = _unwrap_records(document) if isinstance(document, dict) else document
        if not is_record_list(records):
            raise InputError(f"{self.file.path} holds no JSON objects; expected an array of them")
        return list(records)


def _parse_object(text: str) -> dict[str, Any] | None:
    try:
        # Unlike orjson, this parser accepts NaN and keeps integers of over 64 bits exact.
        value = from_json(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _unwrap_records(document: dict[str, Any]) -> Any:
    """Return the array of an envelope such as {"data": [...]}, or `document` as one record."""
    arrays = [value for value in document.values() if is_record_list(value)]
    has_id = any(is_heading_kind(name, "id") for name in document)
    return arrays[0] if len(arrays) == 1 and not has_id else [document]
