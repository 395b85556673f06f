import numpy as np
import pytest

from armlane.arms.ensemble import Ensemble
from armlane.arms.popularity import Popularity, StaticScoreModel
from armlane.arms.random import Random
from armlane.common.csr import CsrMatrix
from armlane.errors import InputError, UnavailableError
from armlane.training.fitting import FitError, fit_model, fit_specs, require_offline
from tests.harness.arms import make_spec
from tests.harness.data import make_clustered_data


def patch_fit(monkeypatch, *, result=None, error=None):
    """Make the popularity arm return `result`, or raise `error`."""

    def fit(self, data, previous, rng):
        if error is not None:
            raise error
        return result

    monkeypatch.setattr(Popularity, "fit", fit)


def test_exception_in_a_fit_becomes_a_fit_error(monkeypatch, rng):
    patch_fit(monkeypatch, error=ZeroDivisionError("division by zero"))
    with pytest.raises(FitError, match="ZeroDivisionError: division by zero"):
        fit_model(make_spec("popularity"), make_clustered_data(), None, rng)


def test_outage_during_a_fit_is_not_a_fit_error(monkeypatch, rng):
    patch_fit(monkeypatch, error=UnavailableError("The artifact store is unavailable"))
    with pytest.raises(UnavailableError):
        fit_model(make_spec("popularity"), make_clustered_data(), None, rng)


@pytest.mark.parametrize(
    "parameter",
    [
        np.array([np.nan]),
        np.inf,
        StaticScoreModel(np.array([-np.inf])),
        CsrMatrix(np.int32([0, 1]), np.int32([0]), np.float32([np.nan]), column_count=1),
    ],
)
def test_non_finite_parameter_is_a_fit_error(parameter, monkeypatch, rng):
    patch_fit(monkeypatch, result=StaticScoreModel(parameter))
    with pytest.raises(FitError, match=r"model\.scores.* not finite"):
        fit_model(make_spec("popularity"), make_clustered_data(), None, rng)


def test_storable_composite_model_holds_no_members(rng):
    assert fit_model(make_spec("ensemble"), make_clustered_data(), None, rng).members == ()


def test_composite_arm_is_given_the_arms_of_its_members(monkeypatch, rng):
    received_members = []

    def fit_with_members(self, data, previous, rng, members):
        received_members.extend(members)
        return self.fit(data, previous, rng)

    monkeypatch.setattr(Ensemble, "fit_with_members", fit_with_members)
    spec = make_spec("ensemble", of=["popularity", "random"])
    fit_specs([spec], make_clustered_data(), {}, rng)
    assert received_members == [Popularity(), Random()]


def test_competing_arm_shares_its_model_with_an_ensemble(rng):
    ensemble_spec = make_spec("ensemble", of=["popularity", "mf"])
    models = fit_specs([ensemble_spec, make_spec("mf")], make_clustered_data(), {}, rng)
    assert models[ensemble_spec].members[1] is models[make_spec("mf")]


def test_each_spec_is_given_its_previous_model(monkeypatch, rng):
    monkeypatch.setattr(Popularity, "fit", lambda self, data, previous, rng: previous)
    spec = make_spec("popularity")
    previous = StaticScoreModel(np.zeros(160, np.float32))
    assert fit_specs([spec], make_clustered_data(), {spec: previous}, rng)[spec] is previous


def test_failure_of_a_member_names_its_algorithm(monkeypatch, rng):
    patch_fit(monkeypatch, error=MemoryError())
    spec = make_spec("ensemble", of=["random", "popularity"])
    with pytest.raises(FitError, match="popularity could not be fitted: MemoryError"):
        fit_specs([spec], make_clustered_data(), {}, rng)


def test_require_offline_names_the_remote_arm():
    specs = {"mf": make_spec("mf"), "ours": make_spec("remote", url="http://127.0.0.1/top")}
    with pytest.raises(InputError, match="Arm ours answers only live requests"):
        require_offline(specs)
