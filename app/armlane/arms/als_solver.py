"""The half-step of alternating least squares (ALS): one ridge regression for each user or item.

The vector x of a row minimises, over all columns with their fixed vectors f,

    Σ weight · (target − x·f)²  +  Σ penalty · (x − prior)²

The unobserved pairs of a row share one weight and the target 0, so one Gram matrix covers them all,
and the cost is proportional to the observed pairs (Hu, Koren and Volinsky, ICDM 2008).
"""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from armlane.common.array_types import FloatArray
from armlane.common.jit import FloatMatrix, FloatVector, IntVector, Out, jit, jit_inline

WARM_START_STEPS = 3
"""Conjugate gradient steps that suffice within ALS (Takács, Pilászy and Tikk, RecSys 2011)."""
LARGE_CHANGE_FRACTION = 0.1
"""If the training data has changed by this fraction, a refit takes its maximum sweep count."""
FACTORS_PER_REFIT_SWEEP = 32
"""A larger model needs more sweeps, because its weakest factors converge slowly."""
INITIAL_NOISE_DIVISOR = 100
TOLERANCE = 1e-7
"""Of the squared residual, relative to that of the zero vector."""
MIN_ERROR = 1e-25
"""If the tolerated error is below this, the solution is set to 0 before its products underflow."""


class AlsTerms(NamedTuple):
    """The weights and targets of the observed pairs, in CSR layout."""

    indptr: IntVector
    indices: IntVector
    extra_weights: FloatVector
    """Each pair's weight, minus the `unobserved_weights` of its row."""
    weighted_targets: FloatVector
    """Each pair's whole weight times its target."""
    unobserved_weights: FloatVector
    """By row: the multiplier of the Gram matrix."""

    @property
    def row_count(self) -> int:
        return len(self.unobserved_weights)

    def transpose(self, column_count: int) -> Self:
        """Return the terms by column, for a Gram matrix weighted by `unobserved_weights`."""
        # As the parts of complex numbers, both arrays are transposed in one pass.
        packed = np.empty(len(self.indices), np.complex64)
        packed.real = self.extra_weights
        packed.imag = self.weighted_targets
        shape = (self.row_count, column_count)
        by_column = csr_array((packed, self.indices, self.indptr), shape).tocsc()
        return type(self)(
            indptr=by_column.indptr,
            indices=by_column.indices,
            extra_weights=by_column.data.real.copy(),
            weighted_targets=by_column.data.imag.copy(),
            unobserved_weights=np.ones(column_count, np.float32),
        )


@dataclass(frozen=True)
class RidgeSolver:
    """What the regressions of all rows share."""

    fixed_factors: FloatArray
    """Shape (columns, factors)."""
    gram: FloatArray
    """Shape (factors, factors)."""
    penalty: float
    first_factor_prior: float = 0.0
    """The prior of every other factor is 0."""

    @classmethod
    def from_factors(
        cls, fixed_factors: FloatArray, penalty: float, first_factor_prior: float = 0.0
    ) -> Self:
        return cls(fixed_factors, fixed_factors.T @ fixed_factors, penalty, first_factor_prior)

    def solve(self, terms: AlsTerms) -> FloatArray:
        """Return the solutions, of shape (rows, factors)."""
        factor_count = len(self.gram)
        vectors = np.zeros((terms.row_count, factor_count), np.float32)
        self.refine(terms, vectors, max_steps=2 * factor_count)
        return vectors

    def refine(
        self,
        terms: AlsTerms,
        vectors: FloatArray,
        *,
        max_steps: int = WARM_START_STEPS,
        extra_penalties: FloatArray | None = None,
    ) -> FloatArray:
        """Improve `vectors` in place, and return the precision of each of their elements.

        `vectors`, `extra_penalties` and the result have shape (rows, factors).
        """
        diagonals = np.full_like(vectors, self.penalty)
        if extra_penalties is not None:
            diagonals += extra_penalties
        prior_term = self.penalty * self.first_factor_prior
        _solve_rows(terms, self.fixed_factors, self.gram, prior_term, max_steps, vectors, diagonals)
        return diagonals


class Factorisation(NamedTuple):
    user_factors: FloatArray
    """Shape (users, factors)."""
    item_factors: FloatArray
    """Shape (items, factors)."""


def initialise_factors(
    user_count: int,
    item_count: int,
    factor_count: int,
    warm_start: Factorisation | None,
    rng: Generator,
) -> Factorisation:
    """Return the starting point of ALS. `warm_start` may cover fewer users and items."""
    user_factors = np.zeros((user_count, factor_count), np.float32)
    noise = rng.standard_normal((item_count, factor_count), np.float32)
    item_factors = noise / INITIAL_NOISE_DIVISOR
    if warm_start is not None:
        user_factors[: len(warm_start.user_factors)] = warm_start.user_factors
        # The noise stays, because a factor that is 0 for every item can never grow again.
        item_factors[: len(warm_start.item_factors)] += warm_start.item_factors
    return Factorisation(user_factors, item_factors)


def count_refit_sweeps(
    *, previous_size: int, current_size: int, factor_count: int, max_sweeps: int
) -> int:
    """Return the sweeps for a warm start, from the previous and current size of the data."""
    change = abs(current_size - previous_size)
    sweeps_for_change = max_sweeps * change / (LARGE_CHANGE_FRACTION * previous_size + 1)
    sweeps_for_factors = factor_count / FACTORS_PER_REFIT_SWEEP
    return min(max_sweeps, ceil(max(sweeps_for_change, sweeps_for_factors)))


class _Workspace(NamedTuple):
    """The vectors of the normal equations A·x = b of one row. Each has shape (factors,)."""

    penalties: FloatVector
    diagonal: FloatVector
    """The diagonal of A, which is the preconditioner."""
    residual: FloatVector
    direction: FloatVector
    product: FloatVector
    """The result of `_multiply_by_system`."""


@jit
def _solve_rows(
    terms: AlsTerms,
    fixed_factors: FloatMatrix,
    gram: FloatMatrix,
    prior_term: float,
    max_steps: int,
    vectors: Out[FloatMatrix],
    diagonals: Out[FloatMatrix],
) -> None:
    """`diagonals` holds each row's penalties on entry, and the diagonal of its A on return."""
    factor_count = len(gram)
    workspace = _Workspace(
        penalties=np.empty(factor_count, np.float32),
        diagonal=np.empty(factor_count, np.float32),
        residual=np.empty(factor_count, np.float32),
        direction=np.empty(factor_count, np.float32),
        product=np.empty(factor_count, np.float32),
    )
    for row in range(len(vectors)):
        for factor in range(factor_count):
            workspace.penalties[factor] = diagonals[row, factor]
        _build_system(terms, row, fixed_factors, gram, prior_term, workspace)
        max_error = TOLERANCE * _compute_error(workspace.residual, workspace.diagonal)
        if max_error < MIN_ERROR:
            vectors[row] = 0
        else:
            _run_conjugate_gradient(
                terms, row, fixed_factors, gram, max_steps, max_error, vectors[row], workspace
            )
        for factor in range(factor_count):
            diagonals[row, factor] = workspace.diagonal[factor]


@jit_inline
def _build_system(
    terms: AlsTerms,
    row: int,
    fixed_factors: FloatMatrix,
    gram: FloatMatrix,
    prior_term: float,
    workspace: _Workspace,
) -> None:
    """Set `diagonal`, and set `residual` to b, which is the residual of the zero vector."""
    for factor in range(len(gram)):
        workspace.residual[factor] = prior_term if factor == 0 else 0
        unobserved_term = terms.unobserved_weights[row] * gram[factor, factor]
        workspace.diagonal[factor] = workspace.penalties[factor] + unobserved_term
    for entry in range(terms.indptr[row], terms.indptr[row + 1]):
        fixed_vector = fixed_factors[terms.indices[entry]]
        weighted_target = terms.weighted_targets[entry]
        extra_weight = terms.extra_weights[entry]
        for factor in range(len(gram)):
            workspace.residual[factor] += weighted_target * fixed_vector[factor]
            workspace.diagonal[factor] += extra_weight * fixed_vector[factor] * fixed_vector[factor]


@jit_inline
def _run_conjugate_gradient(
    terms: AlsTerms,
    row: int,
    fixed_factors: FloatMatrix,
    gram: FloatMatrix,
    max_steps: int,
    max_error: np.float32,
    vector: FloatVector,
    workspace: _Workspace,
) -> None:
    """Move `vector` towards the solution of the system that `_build_system` has prepared."""
    _, diagonal, residual, direction, product = workspace
    _multiply_by_system(terms, row, fixed_factors, gram, vector, workspace)
    for factor in range(len(gram)):
        residual[factor] -= product[factor]
        direction[factor] = residual[factor] / diagonal[factor]
    error = _compute_error(residual, diagonal)

    # A `break` or `return` here would keep Numba from removing the reference counting of the
    # arguments, which costs a tenth of the solve. The comparison is negated so that the NaN of an
    # overflow reaches `vector`, and the fit is rejected.
    step_count = 0
    while step_count < max_steps and not error <= max_error:
        step_count += 1
        _multiply_by_system(terms, row, fixed_factors, gram, direction, workspace)
        step_size = error / _compute_dot(direction, product)
        for factor in range(len(gram)):
            vector[factor] += step_size * direction[factor]
            residual[factor] -= step_size * product[factor]
        previous_error = error
        error = _compute_error(residual, diagonal)
        momentum = error / previous_error
        for factor in range(len(gram)):
            direction[factor] = residual[factor] / diagonal[factor] + momentum * direction[factor]


@jit_inline
def _multiply_by_system(
    terms: AlsTerms,
    row: int,
    fixed_factors: FloatMatrix,
    gram: FloatMatrix,
    vector: FloatVector,
    workspace: _Workspace,
) -> None:
    """Set `workspace.product` to A·`vector`, without forming A."""
    for factor in range(len(vector)):
        unobserved_term = terms.unobserved_weights[row] * _compute_dot(vector, gram[factor])
        workspace.product[factor] = workspace.penalties[factor] * vector[factor] + unobserved_term
    for entry in range(terms.indptr[row], terms.indptr[row + 1]):
        fixed_vector = fixed_factors[terms.indices[entry]]
        coefficient = terms.extra_weights[entry] * _compute_dot(vector, fixed_vector)
        for factor in range(len(vector)):
            workspace.product[factor] += coefficient * fixed_vector[factor]


@jit_inline
def _compute_dot(left: FloatVector, right: FloatVector) -> np.float32:
    """For such short vectors, a loop is faster than a call to BLAS."""
    total = np.float32(0)
    for factor in range(len(left)):
        total += left[factor] * right[factor]
    return total


@jit_inline
def _compute_error(residual: FloatVector, diagonal: FloatVector) -> np.float32:
    """Return the squared norm of `residual` under the preconditioner."""
    total = np.float32(0)
    for factor in range(len(residual)):
        total += residual[factor] * residual[factor] / diagonal[factor]
    return total
