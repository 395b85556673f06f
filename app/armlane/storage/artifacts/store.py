"""Snapshots and models, in a directory that all processes share or in a bucket that it caches."""

import secrets
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from armlane.arms.base import Model, bind_members
from armlane.arms.spec import ArmSpec
from armlane.errors import UnavailableError
from armlane.storage.artifacts.serialisation import (
    CorruptArtifactError,
    is_valid_artifact,
    read_artifact,
    write_artifact,
)

CACHED_EPOCH_COUNT = 3
"""With a bucket, the number of recent epochs whose artifacts stay in the local directory."""


class ArtifactStore:
    """Immutable artifacts, each identified by a version of the form EPOCH-LABEL-RANDOM."""

    def __init__(self, directory: Path, bucket_url: str | None = None) -> None:
        self._directory = directory
        self._bucket = None
        if bucket_url:
            # Imported on demand, because it loads pyarrow.
            from armlane.storage.artifacts.s3 import S3Bucket

            self._bucket = S3Bucket(bucket_url)

    def save(self, value: object, epoch_number: int, label: str) -> str:
        """Store `value` durably, and return its version.

        The write need not be atomic, because no other process knows the version until it is done.
        """
        version = f"{epoch_number:06}-{label}-{secrets.token_hex(4)}"
        directory = self._directory / version
        try:
            write_artifact(value, directory)
            if self._bucket:
                self._bucket.upload_artifact(directory)
                self._evict_cached_artifacts(epoch_number)
        except Exception as error:
            shutil.rmtree(directory, ignore_errors=True)
            if isinstance(error, OSError):
                raise UnavailableError(f"Artifacts cannot be written: {error}") from error
            raise
        return version

    def load[T](self, version: str, value_type: type[T]) -> T:
        """Raise `CorruptArtifactError` if the artifact is missing, truncated or outdated."""
        directory = self._directory / version
        if self._bucket and not is_valid_artifact(directory):
            self._bucket.download_artifact(directory)
            self._evict_cached_artifacts(_parse_epoch_number(version))
        return read_artifact(directory, value_type)

    def load_model(self, version: str, spec: ArmSpec, member_versions: Sequence[str] = ()) -> Model:
        """Return a servable model, bound to the models of its members."""
        if len(member_versions) != len(spec.members):
            raise CorruptArtifactError(
                f"Algorithm {spec.algorithm} has {len(member_versions)} member models; "
                f"expected {len(spec.members)}"
            )
        members = list(map(self.load_model, member_versions, spec.members, strict=True))
        return bind_members(self.load(version, spec.arm_type.model_type), members)

    def filter_valid_versions(self, versions: Collection[str]) -> set[str]:
        """Return those of `versions` that are complete and in the current format."""
        if self._bucket:
            return self._bucket.list_versions().intersection(versions)
        return {version for version in versions if is_valid_artifact(self._directory / version)}

    def list_versions(self) -> set[str]:
        """Return the versions of all artifacts, complete or not, in any format."""
        names = {directory.name for directory in self._directory.glob("*")}
        if self._bucket:
            names |= self._bucket.list_versions(any_format=True)
        return set(filter(_parse_epoch_number, names))

    def delete(self, versions: Collection[str]) -> None:
        """A process that has memory-mapped a deleted file can still read it."""
        self._delete_local_versions(versions.__contains__)
        if self._bucket:
            self._bucket.delete_versions(versions.__contains__)

    def _evict_cached_artifacts(self, epoch_number: int) -> None:
        through_epoch = epoch_number - CACHED_EPOCH_COUNT
        self._delete_local_versions(lambda version: _is_from_epochs(version, through_epoch))

    def _delete_local_versions(self, should_delete: Callable[[str], bool]) -> None:
        for directory in self._directory.glob("*"):
            if should_delete(directory.name):
                shutil.rmtree(directory, ignore_errors=True)


def _is_from_epochs(version: str, through_epoch: int) -> bool:
    return 1 <= _parse_epoch_number(version) <= through_epoch


def _parse_epoch_number(version: str) -> int:
    """Return 0 for a name that is not a version, such as an operator's own directory."""
    prefix = version.partition("-")[0]
    return int(prefix) if prefix.isdecimal() else 0
