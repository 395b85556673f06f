import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from armlane.arms.als_solver import AlsTerms, RidgeSolver, count_refit_sweeps

ROW_COUNT = 5
COLUMN_COUNT = 30
PENALTY = 3.0


def solve_by_least_squares(fixed_factors, weights, targets, prior):
    """Solve one row's ridge regression as an augmented least squares problem."""
    penalty_rows = np.sqrt(PENALTY) * np.eye(len(prior))
    design = np.vstack([fixed_factors * np.sqrt(weights)[:, np.newaxis], penalty_rows])
    responses = np.concatenate([targets * np.sqrt(weights), penalty_rows @ prior])
    return np.linalg.lstsq(design, responses)[0]


@given(seed=st.integers(0, 2**32), factor_count=st.integers(1, 20))
def test_solution_matches_least_squares_over_all_columns(seed, factor_count):
    rng = np.random.default_rng(seed)
    shape = (ROW_COUNT, COLUMN_COUNT)
    fixed_factors = rng.standard_normal((COLUMN_COUNT, factor_count), np.float32)
    unobserved_weights = rng.choice(np.float32([0, 0.3]), (ROW_COUNT, 1))
    is_observed = rng.random(shape) < 0.3
    weights = np.where(is_observed, 2 * rng.random(shape, np.float32), unobserved_weights)
    targets = is_observed * (2 * rng.random(shape, np.float32))
    observed = csr_array(is_observed)
    terms = AlsTerms(
        indptr=observed.indptr,
        indices=observed.indices,
        extra_weights=(weights - unobserved_weights)[is_observed],
        weighted_targets=(weights * targets)[is_observed],
        unobserved_weights=unobserved_weights.ravel(),
    )

    vectors = RidgeSolver.from_factors(fixed_factors, PENALTY, first_factor_prior=1.0).solve(terms)

    prior = np.eye(factor_count)[0]
    for row in range(ROW_COUNT):
        expected = solve_by_least_squares(fixed_factors, weights[row], targets[row], prior)
        assert vectors[row] == pytest.approx(expected, abs=3e-3)


def test_refine_returns_the_diagonal_of_the_normal_equations():
    solver = RidgeSolver.from_factors(np.float32([[1, 2], [3, 4]]), PENALTY)
    terms = AlsTerms(
        indptr=np.int32([0, 1]),
        indices=np.int32([0]),
        extra_weights=np.float32([2]),
        weighted_targets=np.float32([1]),
        unobserved_weights=np.float32([0.5]),
    )
    vectors = np.zeros((1, 2), np.float32)
    precisions = solver.refine(terms, vectors, extra_penalties=np.float32([[10, 20]]))
    assert precisions.tolist() == [[13 + 2.5 * 1 + 0.5 * 9, 23 + 2.5 * 4 + 0.5 * 16]]


@pytest.mark.parametrize(
    ("current_size", "factor_count", "expected"),
    [(1000, 16, 1), (1050, 16, 2), (950, 16, 2), (2000, 16, 4), (1000, 96, 3), (1000, 512, 4)],
)
def test_refit_sweeps_grow_with_the_change_and_the_factors(current_size, factor_count, expected):
    sweep_count = count_refit_sweeps(
        previous_size=1000, current_size=current_size, factor_count=factor_count, max_sweeps=4
    )
    assert sweep_count == expected
