"""Fitting arms, and rejecting models that could not be served."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass

import numpy as np
from numpy.random import Generator

from armlane.arms.base import Model, bind_members
from armlane.arms.spec import ArmSpec, list_in_fit_order
from armlane.data.training_data import TrainingData
from armlane.errors import ArmlaneError, ErrorCode, InputError, UnavailableError


class FitError(ArmlaneError):
    """One arm could not be fitted. The other arms and the epoch are unaffected."""

    code = ErrorCode.FIT_FAILED


def create_epoch_rng(seed: int, epoch: int) -> Generator:
    """Return the generator with which the models of `epoch` are fitted."""
    return np.random.default_rng([seed, epoch - 1])


@contextmanager
def wrap_fit_errors() -> Iterator[None]:
    """Convert every exception to a `FitError`, except an outage, which is not the arm's fault."""
    try:
        yield
    except FitError, UnavailableError:
        raise
    except Exception as error:
        raise FitError(f"{type(error).__name__}: {error}") from error


def fit_model(spec: ArmSpec, data: TrainingData, previous: Model | None, rng: Generator) -> Model:
    """Return a storable model, to which its members are not yet bound, or raise a `FitError`."""
    with wrap_fit_errors():
        members = [member_spec.build_arm() for member_spec in spec.members]
        model = spec.build_arm().fit_with_members(data, previous, rng, members)
        _require_finite(model, "model")
    return model


def fit_specs(
    specs: Iterable[ArmSpec],
    data: TrainingData,
    previous_models: Mapping[ArmSpec, Model],
    rng: Generator,
) -> dict[ArmSpec, Model]:
    """Fit each of `specs` and their members once, and return all the servable models.

    The first failure raises a `FitError` that names the algorithm.
    """
    models: dict[ArmSpec, Model] = {}
    for spec in list_in_fit_order(specs):
        members = [models[member_spec] for member_spec in spec.members]
        try:
            model = fit_model(spec, data, previous_models.get(spec), rng)
        except FitError as error:
            raise FitError(f"Algorithm {spec.algorithm} could not be fitted: {error}") from error
        models[spec] = bind_members(model, members)
    return models


def fit_spec(spec: ArmSpec, data: TrainingData, rng: Generator) -> Model:
    """Return the servable model of `spec`, fitted without a warm start."""
    return fit_specs([spec], data, {}, rng)[spec]


def require_offline(specs: Mapping[str, ArmSpec]) -> None:
    """Raise an `InputError` if any of these arms, given by name, needs live requests."""
    for name, spec in specs.items():
        if not spec.arm_type.runs_offline:
            raise InputError(f"Arm {name} answers only live requests. Leave it out with --arms")


def _require_finite(value: object, path: str) -> None:
    if is_dataclass(value):
        for name, field_value in vars(value).items():
            _require_finite(field_value, f"{path}.{name}")
    elif isinstance(value, tuple):
        for index, element in enumerate(value):
            _require_finite(element, f"{path}[{index}]")
    elif isinstance(value, np.ndarray | float) and not np.isfinite(value).all():
        raise ArithmeticError(f"{path} contains values that are not finite")
