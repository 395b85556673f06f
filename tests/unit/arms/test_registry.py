import sys

import pytest

from armlane.arms.registry import load_algorithms
from armlane.arms.spec import ArmSpec
from armlane.errors import InputError
from armlane.training.fitting import fit_spec
from tests.harness.arms import make_spec
from tests.harness.data import make_query_batch, make_training_data

RELEASED_PLUGIN = '''
from dataclasses import dataclass

import numpy as np

from armlane.arms import Arm


@dataclass(frozen=True)
class Scores:
    by_item: np.ndarray

    def score(self, audience, rng):
        return np.tile(self.by_item, (len(audience), 1))


class LongTail(Arm):
    """The least popular items that a few users have hit."""

    model_type = Scores
    least_hits: int = 3

    def fit(self, history, previous, rng):
        hits = history.hits_by_item()
        return Scores(np.where(hits >= self.least_hits, 1 / np.maximum(hits, 1), 0))
'''
"""A plugin as users have written them. It must keep working without changes."""

LONG_TAIL_SPEC = ArmSpec(algorithm="long_tail", settings={"least_hits": 2})


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    def install(target):
        (tmp_path / "my_arms.py").write_text(RELEASED_PLUGIN)
        metadata_directory = tmp_path / "my_arms-1.dist-info"
        metadata_directory.mkdir()
        entry_points = f"[armlane.arms]\nlong_tail = {target}\n"
        (metadata_directory / "entry_points.txt").write_text(entry_points)
        monkeypatch.syspath_prepend(tmp_path)
        load_algorithms.cache_clear()

    yield install
    load_algorithms.cache_clear()
    sys.modules.pop("my_arms", None)


@pytest.fixture
def data():
    """Items 0, 1 and 2 have 4, 2 and 1 hits, and user 4 has none."""
    clicks = [(0, 0), (1, 0), (2, 0), (3, 0), (0, 1), (1, 1), (0, 2)]
    return make_training_data(clicks, user_count=5, item_count=3)


def test_plugin_arm_is_fitted_with_its_settings(install_plugin, data, rng):
    install_plugin("my_arms:LongTail")
    scores = fit_spec(LONG_TAIL_SPEC, data, rng).score(make_query_batch(data), rng)
    assert scores.tolist() == [[0.25, 0.5, 0]] * 5


def test_plugin_arm_can_be_a_member_of_an_ensemble(install_plugin, data, rng):
    install_plugin("my_arms:LongTail")
    spec = ArmSpec(
        algorithm="ensemble",
        settings={"of": ["long_tail", "popularity"]},
        members=[LONG_TAIL_SPEC, make_spec("popularity")],
    )
    scores = fit_spec(spec, data, rng).score(make_query_batch(data), rng)
    assert scores[4] == pytest.approx([0.5 + 1, 1 + 1 / 3, 0])


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("my_arms:Absent", "has no attribute 'Absent'"),
        ("my_arms:Scores", "not a subclass"),
        ("my_arms:np", "not a subclass"),
    ],
)
def test_unloadable_plugin_is_an_input_error(target, cause, install_plugin):
    install_plugin(target)
    with pytest.raises(InputError, match=f"long_tail cannot be loaded from {target}: .*{cause}"):
        load_algorithms()
