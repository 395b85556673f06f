from dataclasses import dataclass

import numpy as np
import pytest

from armlane.arms.popularity import Popularity
from armlane.data.events import Interaction
from armlane.data.snapshot import Snapshot
from armlane.storage.artifacts.store import ArtifactStore
from armlane.storage.redis.messages import EvaluateRequest, FitRequest, TrainingInputs
from armlane.training.fitting import FitError
from armlane.training.offline_evaluation import EvaluationConfig
from armlane_worker.trainer import Trainer
from tests.harness.arms import make_spec

SPEC = make_spec("popularity")
EVALUATION_CONFIG = EvaluationConfig(fallback_kind="popularity", list_length=3)


@dataclass(frozen=True)
class PluginModel:
    value: object

    def score(self, queries, rng):
        raise KeyError("missing")


@pytest.fixture
def artifacts(tmp_path):
    return ArtifactStore(tmp_path / "models")


@pytest.fixture
def trainer(artifacts):
    return Trainer(artifacts)


@pytest.fixture
def inputs(artifacts):
    clicks = [
        Interaction(str(user), str(item), "click", 1) for user in range(9) for item in range(9)
    ]
    version = artifacts.save(Snapshot.empty().extend([clicks]), 1, "snapshot")
    return TrainingInputs(seed=0, epoch_number=1, snapshot_version=version)


@pytest.fixture
def replace_fit(monkeypatch):
    """Make `SPEC` fit a `PluginModel` whose value is a function of the previous model."""

    def replace(compute_value):
        def fit(self, data, previous, rng):
            return PluginModel(compute_value(previous))

        monkeypatch.setattr(Popularity, "fit", fit)
        monkeypatch.setattr(Popularity, "model_type", PluginModel)

    return replace


@pytest.mark.parametrize("value", [np.float32(0.5), (3, 4), None], ids=repr)
def test_fitted_model_is_saved(value, trainer, inputs, artifacts, replace_fit):
    replace_fit(lambda _: value)
    result = trainer.handle_request(FitRequest(inputs=inputs, spec=SPEC))
    assert artifacts.load_model(result.model_version, SPEC) == PluginModel(value)


def test_fit_receives_the_previous_model(trainer, inputs, artifacts, replace_fit):
    replace_fit(lambda previous: previous.value + 1)
    previous_version = artifacts.save(PluginModel(1), 1, "popularity")
    request = FitRequest(inputs=inputs, spec=SPEC, previous_version=previous_version)
    assert artifacts.load_model(trainer.fit_arm(request).model_version, SPEC) == PluginModel(2)


def test_missing_previous_model_gives_a_cold_start(trainer, inputs, artifacts, replace_fit):
    replace_fit(lambda previous: previous is None)
    request = FitRequest(inputs=inputs, spec=SPEC, previous_version="000001-popularity-00000000")
    assert artifacts.load_model(trainer.fit_arm(request).model_version, SPEC).value is True


@pytest.mark.parametrize("value", [object(), [np.array([object()])]], ids=["object", "array"])
def test_unstorable_model_fails_and_leaves_no_files(value, trainer, inputs, tmp_path, replace_fit):
    replace_fit(lambda _: value)
    with pytest.raises(FitError):
        trainer.fit_arm(FitRequest(inputs=inputs, spec=SPEC))
    assert not list(tmp_path.glob("models/*popularity*"))


def test_evaluation_counts_hits_and_saves_no_model(trainer, inputs, tmp_path):
    request = EvaluateRequest(inputs=inputs, spec=SPEC, config=EVALUATION_CONFIG)
    assert trainer.handle_request(request) > 0
    assert not list(tmp_path.glob("models/*popularity*"))


def test_model_that_cannot_score_fails_its_evaluation(trainer, inputs, replace_fit):
    replace_fit(lambda _: 1)
    with pytest.raises(FitError, match="KeyError: 'missing'"):
        trainer.evaluate_arm(EvaluateRequest(inputs=inputs, spec=SPEC, config=EVALUATION_CONFIG))
