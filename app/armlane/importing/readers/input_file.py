"""Opens a file that may be compressed, as bytes or as text."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import chardet

from armlane.errors import InputError

type ProgressCallback = Callable[[float], None]
"""Receives the fraction of the file that has been read."""

BLOCK_LENGTH = 1 << 22
MAX_RECORD_LENGTH = 1 << 24

_FIRST_BLOCK_LENGTH = 1 << 16
_ENCODING_SAMPLE_BYTES = 1 << 20
_DETECTED_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932"),
)
"""One code page for each script: those of one script cannot be told apart in a short table."""
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# zipfile raises RuntimeError for an encrypted member or an unknown compression method.
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile, RuntimeError)


class InputFile:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        if not path.is_file():
            raise InputError(f"There is no file at {path}")
        self.path = path
        self._encoding_option = encoding
        self._outer_suffix = path.suffix.lower()

    @cached_property
    def suffix(self) -> str:
        """The extension of the content, in lower case."""
        if self._outer_suffix == ".zip":
            return PurePosixPath(self._member_name).suffix.lower()
        if self._outer_suffix in _DECOMPRESSORS:
            return Path(self.path.stem).suffix.lower()
        return self._outer_suffix

    @cached_property
    def encoding(self) -> str:
        if self._encoding_option:
            return self._encoding_option
        with self._open_bytes() as (content, _):
            sample = content.read(_ENCODING_SAMPLE_BYTES)
        result = chardet.detect(
            sample, max_bytes=_ENCODING_SAMPLE_BYTES, include_encodings=_DETECTED_ENCODINGS
        )
        return (result["encoding"] or "ascii").lower().replace("ascii", "utf-8")

    def get_seekable_source(self) -> Path | io.BytesIO:
        """Return the path or, if the file is compressed, its content."""
        if self.suffix == self._outer_suffix:
            return self.path
        with self._open_bytes() as (content, _):
            return io.BytesIO(content.read())

    def read_text_blocks(self, on_progress: ProgressCallback | None = None) -> Iterator[str]:
        """Yield the text in blocks of whole lines, each of which ends in one line feed."""
        file_size = max(1, self.path.stat().st_size)
        with (
            self._open_bytes() as (content, file),
            io.TextIOWrapper(content, self.encoding) as text,
        ):
            # The first block is short, because it is often read only for a sample.
            block_length = min(_FIRST_BLOCK_LENGTH, BLOCK_LENGTH)
            while block := text.read(block_length):
                block_length = BLOCK_LENGTH
                line_end = text.readline(MAX_RECORD_LENGTH)
                if len(line_end) == MAX_RECORD_LENGTH:
                    raise InputError(
                        f"{self.path} has a line of over {MAX_RECORD_LENGTH:,} characters"
                    )
                yield (block + line_end).removesuffix("\n") + "\n"
                if on_progress:
                    on_progress(file.tell() / file_size)

    def read_text(self, max_length: int | None = None) -> str:
        with self._open_bytes() as (content, _), io.TextIOWrapper(content, self.encoding) as text:
            return text.read(max_length)

    @contextmanager
    def _open_bytes(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yield the decompressed content, and the file that it is read from."""
        with self._translate_errors(), self.path.open("rb") as file:
            if self._outer_suffix == ".zip":
                with ZipFile(file) as archive, archive.open(self._member_name) as content:
                    yield content, file
            else:
                with _DECOMPRESSORS.get(self._outer_suffix, nullcontext)(file) as content:
                    yield content, file

    @cached_property
    def _member_name(self) -> str:
        with self._translate_errors(), ZipFile(self.path) as archive:
            names = [name for name in archive.namelist() if _is_table_member(name)]
        if len(names) != 1:
            raise InputError(f"{self.path} holds {names}; expected one table. Extract it first")
        return names[0]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {self.encoding} text. Name its encoding with --encoding "
                "(such as cp1252), or save it as CSV in UTF-8"
            ) from None
        except _READ_ERRORS as error:
            raise InputError(f"{self.path} cannot be read: {error}") from None


def _is_table_member(name: str) -> bool:
    """Exclude directories, the metadata that macOS adds, and accompanying documents."""
    file_name = PurePosixPath(name).name.lower()
    return not name.endswith("/") and not file_name.startswith((".", "readme", "licen"))
