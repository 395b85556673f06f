from dataclasses import dataclass

import numpy as np
import pytest

from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.storage.artifacts.store import ArtifactStore
from tests.harness.servers import S3_BUCKET


@dataclass(frozen=True)
class Weights:
    values: np.ndarray


WEIGHTS = Weights(np.array([1, 2, 3]))


@pytest.fixture
def bucket_url(s3, monkeypatch, tmp_path):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    return f"s3://{S3_BUCKET}/{tmp_path.name}"


@pytest.fixture
def writer(bucket_url, tmp_path):
    return ArtifactStore(tmp_path / "writer", bucket_url)


@pytest.fixture
def reader(bucket_url, tmp_path):
    return ArtifactStore(tmp_path / "reader", bucket_url)


def test_artifact_loads_on_another_machine(writer, reader):
    version = writer.save(WEIGHTS, 1, "weights")
    assert reader.load(version, Weights).values.tolist() == [1, 2, 3]


def test_download_evicts_earlier_epochs_from_the_cache(writer, reader, tmp_path):
    versions = [writer.save(WEIGHTS, epoch_number, "weights") for epoch_number in (1, 5)]
    for version in versions:
        reader.load(version, Weights)
    assert [path.name for path in (tmp_path / "reader").iterdir()] == [versions[1]]


def test_corrupt_cached_artifact_is_downloaded_again(writer, reader, tmp_path):
    version = writer.save(WEIGHTS, 1, "weights")
    reader.load(version, Weights)
    (tmp_path / "reader" / version / "value.values.npy").write_bytes(b"")
    assert reader.load(version, Weights).values.tolist() == [1, 2, 3]


def test_unused_artifact_is_deleted_from_the_bucket(writer, reader):
    unused = writer.save(WEIGHTS, 1, "weights")
    used = writer.save(WEIGHTS, 2, "weights")
    writer.delete([unused])
    assert reader.filter_valid_versions([unused, used]) == {used}
    with pytest.raises(CorruptArtifactError):
        reader.load(unused, Weights)


def test_older_format_is_invalid_and_deleted_once_unused(writer, reader, monkeypatch):
    def use_format_3(patch):
        patch.setattr("armlane.storage.artifacts.s3._SUFFIX", ".3.zip")

    with monkeypatch.context() as patch:
        use_format_3(patch)
        version = writer.save(WEIGHTS, 1, "weights")
        assert reader.filter_valid_versions([version]) == {version}
    assert reader.filter_valid_versions([version]) == set()

    writer.delete(reader.list_versions())
    use_format_3(monkeypatch)
    assert reader.filter_valid_versions([version]) == set()
