from dataclasses import dataclass

import numpy as np
import pytest

from armlane.arms.base import as_candidate_source, bind_members
from armlane.arms.popularity import StaticScoreModel
from tests.harness.arms import make_new_user_queries


@dataclass(frozen=True)
class PluginModel:
    scores: np.ndarray

    def score(self, queries, rng):
        return self.scores.copy()


@pytest.fixture
def queries():
    return make_new_user_queries([], user_count=2, item_count=3)


def test_retrieval_model_is_its_own_candidate_source():
    model = StaticScoreModel(np.float32([1, 2]))
    assert as_candidate_source(model) is model


def test_adapter_converts_plugin_scores_to_float32(queries, rng):
    source = as_candidate_source(PluginModel(np.array([[1, 2], [3, 4]])))
    candidates = source.retrieve(queries, rng, 1)
    assert candidates.scores.dtype == np.float32
    assert candidates.to_dense(2, 3).tolist() == [[1, 2, -np.inf], [3, 4, -np.inf]]


@pytest.mark.parametrize("shape", [(2,), (1, 3), (3, 3), (2, 4), (2, 3, 1)])
def test_adapter_rejects_plugin_scores_of_the_wrong_shape(shape, queries, rng):
    source = as_candidate_source(PluginModel(np.zeros(shape)))
    with pytest.raises(ValueError, match=r"PluginModel.score .* 2 rows and at most 3 columns"):
        source.retrieve(queries, rng, 1)


def test_bind_members_returns_an_ordinary_model_unchanged():
    model = PluginModel(np.zeros((1, 1)))
    assert bind_members(model, ()) is model
