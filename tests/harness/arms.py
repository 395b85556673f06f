"""Builders of arms, specs and fitted models."""

from dataclasses import replace

import numpy as np

from armlane.arms.registry import BUILT_IN_ALGORITHMS
from armlane.arms.spec import ArmSpec
from armlane.training.fitting import fit_spec
from tests.harness.data import make_query_batch, make_training_data

OFFLINE_ALGORITHMS = [
    algorithm for algorithm, arm_type in BUILT_IN_ALGORITHMS.items() if arm_type.runs_offline
]


def make_arm(algorithm, **settings):
    return BUILT_IN_ALGORITHMS[algorithm](**settings)


def make_spec(algorithm, **settings):
    """Each member of a composite arm is a built-in algorithm with its default settings."""
    arm = make_arm(algorithm, **settings)
    members = [make_spec(name) for name in arm.member_names]
    return ArmSpec(algorithm=algorithm, settings=arm.model_dump(mode="json"), members=members)


def fit_algorithm(algorithm, data, **settings):
    """Return a servable model, fitted with a fixed seed."""
    return fit_spec(make_spec(algorithm, **settings), data, np.random.default_rng(0))


def fit_and_score(algorithm, data, queries=None, **settings):
    """Return scores of shape (queries, items). By default, each user of `data` is a query."""
    if queries is None:
        queries = make_query_batch(data)
    return fit_algorithm(algorithm, data, **settings).score(queries, np.random.default_rng(0))


def make_new_user_queries(rows, user_count, item_count, impressions=()):
    """Return queries, with the history in `rows`, for users who are not in the training data."""
    data = make_training_data(rows, user_count, item_count, impressions)
    return replace(make_query_batch(data), user_indices=np.full(user_count, -1))
