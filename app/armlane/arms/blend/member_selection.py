"""Chooses the members that improve the ranker on this installation's data.

Each member costs time on every request, and on most logs only some of them add anything.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from armlane.arms.blend.examples import ExampleBatch
from armlane.arms.blend.features import get_initial_weights
from armlane.arms.blend.ranker import MAX_STEP_COUNT, Ranker, RankerInputs, train_ranker

MIN_LOSS_REDUCTION = 0.01
"""In nats: a member must make the chosen items about 1% more probable."""
TRIAL_STEP_COUNT = 120
VALIDATION_FRACTION = 0.3


def select_members(examples: ExampleBatch, member_count: int, rng: Generator) -> list[int]:
    """Return the indices of the members to keep, by one pass of backward elimination.

    A member that scored nothing is kept. It costs nothing until it does, as `content` will once a
    catalogue is loaded.
    """
    query_indices = np.arange(len(examples.is_target))
    is_validation = query_indices > (1 - VALIDATION_FRACTION) * len(query_indices)
    training = examples.select_queries(query_indices[~is_validation])
    validation = examples.select_queries(query_indices[is_validation])
    seed = rng.integers(2**32)

    def compute_loss(selected: Sequence[int]) -> float:
        trial_rng = np.random.default_rng(seed)  # All trials get the same batches.
        ranker = train_with_members(training, member_count, selected, trial_rng, TRIAL_STEP_COUNT)
        probabilities = ranker.predict(_keep_members(validation.inputs, member_count, selected))
        return float(-np.log(probabilities + 1e-9).mean(axis=1, where=validation.is_target).mean())

    selected = list(range(member_count))
    loss = compute_loss(selected)
    for member in reversed(range(member_count)):
        feature = examples.inputs.candidate_features[member - member_count]
        if np.ptp(feature[examples.inputs.is_candidate]) == 0:
            continue
        others = [index for index in selected if index != member]
        loss_without = compute_loss(others)
        if loss_without < loss + MIN_LOSS_REDUCTION:
            selected = others
            loss = loss_without
    return selected


def train_with_members(
    examples: ExampleBatch,
    member_count: int,
    selected: Sequence[int],
    rng: Generator,
    max_step_count: int = MAX_STEP_COUNT,
) -> Ranker:
    inputs = _keep_members(examples.inputs, member_count, selected)
    initial_weights = get_initial_weights(len(selected))
    return train_ranker(inputs, examples.is_target, initial_weights, rng, max_step_count)


def _keep_members(inputs: RankerInputs, member_count: int, selected: Sequence[int]) -> RankerInputs:
    def get_kept_features(feature_count: int) -> list[int]:
        first_member = feature_count - member_count
        return [*range(first_member), *(first_member + member for member in selected)]

    candidate_features, query_features, _ = inputs
    return inputs._replace(
        candidate_features=candidate_features[get_kept_features(len(candidate_features))],
        query_features=query_features[:, get_kept_features(query_features.shape[1])],
    )
