import numpy as np
import pytest

from armlane.arms.spec import list_in_fit_order
from armlane.data.events import Interaction
from armlane.data.id_index import hash_ids
from armlane.data.snapshot import Snapshot
from armlane.errors import InputError, UnavailableError
from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.storage.artifacts.store import ArtifactStore
from armlane.training.fitting import fit_model, fit_specs
from tests.harness.arms import OFFLINE_ALGORITHMS, make_spec
from tests.harness.data import get_entries, get_sequences, make_clustered_data, make_query_batch


@pytest.fixture
def artifacts(tmp_path):
    return ArtifactStore(tmp_path)


@pytest.fixture(scope="module")
def data():
    return make_clustered_data()


def fit_and_reload(artifacts, spec, data):
    """Return the servable model of `spec` as fitted in memory, and as loaded from `artifacts`."""
    models = fit_specs([spec], data, {}, np.random.default_rng(0))
    rng = np.random.default_rng(0)
    versions = []
    for each in list_in_fit_order([spec]):
        model = fit_model(each, data, None, rng)
        versions.append(artifacts.save(model, 1, each.algorithm))
    *member_versions, version = versions
    return models[spec], artifacts.load_model(version, spec, member_versions)


def assert_same_scores(model, expected_model, data):
    queries = make_query_batch(data)
    scores = model.score(queries, np.random.default_rng(1))
    expected_scores = expected_model.score(queries, np.random.default_rng(1))
    np.testing.assert_allclose(scores, expected_scores, atol=1e-5)


@pytest.mark.parametrize("algorithm", OFFLINE_ALGORITHMS)
def test_loaded_model_scores_like_the_original(algorithm, artifacts, data):
    original, loaded = fit_and_reload(artifacts, make_spec(algorithm), data)
    assert_same_scores(loaded, original, data)


@pytest.mark.parametrize("algorithm", OFFLINE_ALGORITHMS)
def test_loaded_model_warm_starts_like_the_original(algorithm, artifacts, data):
    spec = make_spec(algorithm)
    original, loaded = fit_and_reload(artifacts, spec, data)

    def refit(previous):
        return fit_specs([spec], data, {spec: previous}, np.random.default_rng(2))[spec]

    assert_same_scores(refit(loaded), refit(original), data)


def test_composite_model_without_member_versions_is_corrupt(artifacts):
    with pytest.raises(CorruptArtifactError, match="0 member models; expected 2"):
        artifacts.load_model("000001-ensemble-0", make_spec("ensemble"), [])


def test_empty_snapshot_loads(artifacts):
    loaded = artifacts.load(artifacts.save(Snapshot.empty(), 1, "snapshot"), Snapshot)
    assert loaded.item_ids == []
    assert get_entries(loaded.interactions) == {}


def test_snapshot_loads_with_its_users_and_events(artifacts):
    snapshot = Snapshot.empty().extend([[Interaction("ada", "é", "click", 1, occurred_at=5.5)]])
    loaded = artifacts.load(artifacts.save(snapshot, 1, "snapshot"), Snapshot)
    assert loaded.item_ids == ["é"]
    assert loaded.users.find_users(hash_ids(["ada", "bob"])).tolist() == [0, -1]
    assert get_entries(loaded.interactions) == get_entries(snapshot.interactions)
    assert get_sequences(loaded.sequences) == get_sequences(snapshot.sequences)


def test_filter_valid_versions_drops_missing_artifacts(artifacts):
    version = artifacts.save(Snapshot.empty(), 1, "snapshot")
    assert artifacts.filter_valid_versions([version, "000001-mf-00000000"]) == {version}


def test_list_versions_omits_foreign_directories(artifacts, tmp_path):
    version = artifacts.save(Snapshot.empty(), 1, "snapshot")
    (tmp_path / "notes").mkdir()
    assert artifacts.list_versions() == {version}


def test_unwritable_directory_is_unavailable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UnavailableError, match="cannot be written"):
        ArtifactStore(tmp_path / "file").save(Snapshot.empty(), 1, "snapshot")


@pytest.mark.parametrize("url", ["gs://shop", "s3://", "s3://user:secret@shop", "s3://shop?a=b"])
def test_invalid_bucket_url_is_rejected_without_being_echoed(url, tmp_path):
    with pytest.raises(InputError, match="models_url") as raised:
        ArtifactStore(tmp_path, url)
    assert "secret" not in str(raised.value)
