"""Artifacts in S3-compatible storage. Each is one ZIP object, so its upload is atomic."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from pyarrow import fs

from armlane.errors import InputError, UnavailableError
from armlane.storage.artifacts.serialisation import FORMAT, CorruptArtifactError, is_valid_artifact

CONNECT_TIMEOUT_SECONDS = 5
REQUEST_TIMEOUT_SECONDS = 30

_SUFFIX = f".{FORMAT}.zip"
_OBJECT_NAME = re.compile(r"(?P<version>.+)\.\d+\.zip")


class S3Bucket:
    """The credentials, region and endpoint come from the AWS_* environment variables."""

    def __init__(self, url: str) -> None:
        scheme, _, prefix = url.rstrip("/").partition("://")
        if scheme != "s3" or not prefix or "@" in prefix or "?" in prefix:
            # The URL is omitted because it may contain credentials.
            raise InputError("Invalid setting models_url; expected s3://BUCKET/PREFIX")
        self._prefix = prefix
        # Arrow's constructor does not read these variables itself.
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        self._filesystem = fs.S3FileSystem(
            endpoint_override=endpoint,
            region=region,
            connect_timeout=CONNECT_TIMEOUT_SECONDS,
            request_timeout=REQUEST_TIMEOUT_SECONDS,
        )

    def upload_artifact(self, directory: Path) -> None:
        """Upload `directory`, whose name is the artifact's version."""
        with (
            _wrap_os_errors(),
            self._filesystem.open_output_stream(self._make_object_path(directory.name)) as stream,
            ZipFile(stream, "w") as archive,
        ):
            for path in directory.iterdir():
                archive.write(path, path.name)

    def download_artifact(self, directory: Path) -> None:
        """Create or repair `directory`, whose name is the artifact's version.

        Several processes may download it at once. The first to finish renames its copy.
        """
        with _wrap_os_errors():
            directory.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=f"{directory.name}.", dir=directory.parent) as staging:
                extracted_directory = self._extract_artifact(directory.name, Path(staging))
                if directory.exists() and not is_valid_artifact(directory):
                    shutil.rmtree(directory, ignore_errors=True)
                with suppress(OSError):
                    extracted_directory.rename(directory)

    def list_versions(self, *, any_format: bool = False) -> set[str]:
        """Return the versions of the artifacts, by default only of those in the current format."""
        names = [name for name in self._list_object_names() if any_format or name.endswith(_SUFFIX)]
        return {match["version"] for match in map(_OBJECT_NAME.fullmatch, names) if match}

    def delete_versions(self, should_delete: Callable[[str], bool]) -> None:
        """Delete the artifacts, of any format, whose version satisfies `should_delete`."""
        for name in self._list_object_names():
            match = _OBJECT_NAME.fullmatch(name)
            if match and should_delete(match["version"]):
                with _wrap_os_errors(), suppress(FileNotFoundError):
                    self._filesystem.delete_file(f"{self._prefix}/{name}")

    def _extract_artifact(self, version: str, staging_directory: Path) -> Path:
        archive_path = staging_directory / "archive.zip"
        extracted_directory = staging_directory / "extracted"
        try:
            object_path = self._make_object_path(version)
            fs.copy_files(object_path, archive_path, source_filesystem=self._filesystem)
            with ZipFile(archive_path) as archive:
                archive.extractall(extracted_directory)
        except (FileNotFoundError, BadZipFile) as error:
            message = f"Artifact {version} cannot be downloaded: {error}"
            raise CorruptArtifactError(message) from error
        return extracted_directory

    def _list_object_names(self) -> list[str]:
        selector = fs.FileSelector(self._prefix, allow_not_found=True)
        with _wrap_os_errors():
            return [info.base_name for info in self._filesystem.get_file_info(selector)]

    def _make_object_path(self, version: str) -> str:
        return f"{self._prefix}/{version}{_SUFFIX}"


@contextmanager
def _wrap_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"The artifact store is unavailable: {error}") from error
