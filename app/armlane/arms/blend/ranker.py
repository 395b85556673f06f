"""A small neural ranker with a listwise softmax loss (ListNet: Cao et al., ICML 2007).

    logit = (w + G q) · x + v · relu(A x + B q + b)

Here x is a candidate's features and q is its query's. The first term is a linear model whose
weights depend on the query, and the second adds interactions. Scoring a list is a few matrix
products, which is several times cheaper than evaluating boosted trees.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import BoolArray, FloatArray, IntArray

HIDDEN_UNIT_COUNT = 32
BATCH_SIZE = 64
MAX_STEP_COUNT = 800
MAX_PASS_COUNT = 12
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.5
GATE_WEIGHT_DECAY = 5.0
STANDARDISATION_SAMPLE_SIZE = 1000
MIN_FEATURE_DEVIATION = 1e-3


class RankerInputs(NamedTuple):
    candidate_features: FloatArray
    """Shape (features, queries, candidates)."""
    query_features: FloatArray
    """Shape (queries, features)."""
    is_candidate: BoolArray
    """Shape (queries, candidates). False for padding."""

    def select_queries(self, query_indices: IntArray) -> Self:
        return type(self)(
            candidate_features=self.candidate_features.take(query_indices, axis=1),
            query_features=self.query_features[query_indices],
            is_candidate=self.is_candidate[query_indices],
        )


class RankerWeights(NamedTuple):
    """The last row of `gate` is w, and that of `hidden_by_query` is b."""

    gate: FloatArray
    """Shape (query features + 1, candidate features)."""
    hidden_by_query: FloatArray
    """Shape (query features + 1, hidden units)."""
    hidden_by_candidate: FloatArray
    """Shape (hidden units, candidate features)."""
    output: FloatArray
    """Shape (hidden units,)."""


class _Activations(NamedTuple):
    hidden: FloatArray
    """Shape (hidden units, queries, candidates)."""
    probabilities: FloatArray


@dataclass(frozen=True)
class Ranker:
    weights: RankerWeights
    query_means: FloatArray
    query_scales: FloatArray
    query_bounds: FloatArray
    """Shape (2, features): the range seen in training, beyond which it must not extrapolate."""

    @classmethod
    def from_linear_weights(cls, weights: FloatArray) -> Self:
        """Return a ranker that ignores the query and has no hidden units."""
        no_query = np.zeros(0, np.float32)
        return cls(
            weights=RankerWeights(
                gate=weights[np.newaxis],
                hidden_by_query=np.zeros((1, 0), np.float32),
                hidden_by_candidate=np.zeros((0, len(weights)), np.float32),
                output=np.zeros(0, np.float32),
            ),
            query_means=no_query,
            query_scales=no_query,
            query_bounds=np.stack((no_query, no_query)),
        )

    def predict(self, inputs: RankerInputs) -> FloatArray:
        """Return each candidate's probability of being the user's next item."""
        used_features = inputs.query_features[:, : len(self.query_means)]
        clipped = np.minimum(np.maximum(used_features, self.query_bounds[0]), self.query_bounds[1])
        query_features = _append_ones((clipped - self.query_means) * self.query_scales)
        return _run_forward(
            self.weights, inputs._replace(query_features=query_features)
        ).probabilities


def train_ranker(
    inputs: RankerInputs,
    is_target: BoolArray,
    initial_weights: FloatArray,
    rng: Generator,
    max_step_count: int,
) -> Ranker:
    """Fit a ranker by AdamW, starting from the linear `initial_weights`.

    Every query must have a target among its candidates.
    """
    stride = 1 + len(is_target) // STANDARDISATION_SAMPLE_SIZE
    sample = inputs.candidate_features[:, ::stride][:, inputs.is_candidate[::stride]]
    candidate_means = sample.mean(axis=1)[:, np.newaxis, np.newaxis]
    candidate_deviations = sample.std(axis=1)
    candidate_scales = _invert_deviations(candidate_deviations)
    query_means = inputs.query_features.mean(axis=0)
    query_scales = _invert_deviations(inputs.query_features.std(axis=0))
    standardised = RankerInputs(
        (inputs.candidate_features - candidate_means) * candidate_scales[:, np.newaxis, np.newaxis],
        _append_ones((inputs.query_features - query_means) * query_scales),
        inputs.is_candidate,
    )
    weights = _initialise_weights(initial_weights * candidate_deviations, len(query_means), rng)
    step_count = min(max_step_count, MAX_PASS_COUNT * len(is_target) // BATCH_SIZE)
    _optimise(weights, standardised, is_target, step_count, rng)

    # The candidates' standardisation is folded into the weights. Its offset in the linear term is
    # the same for all candidates of a query, so the softmax cancels it.
    hidden_by_candidate = weights.hidden_by_candidate * candidate_scales
    weights.hidden_by_query[-1] -= hidden_by_candidate @ candidate_means.ravel()
    gate = weights.gate * candidate_scales
    # A feature that never varied, such as that of a catalogue not yet loaded, keeps its weight.
    gate[-1] += np.where(candidate_scales == 0, initial_weights, 0)
    return Ranker(
        weights=weights._replace(gate=gate, hidden_by_candidate=hidden_by_candidate),
        query_means=query_means,
        query_scales=query_scales,
        query_bounds=np.stack(
            (inputs.query_features.min(axis=0), inputs.query_features.max(axis=0))
        ),
    )


def _invert_deviations(deviations: FloatArray) -> FloatArray:
    """A constant feature gets the scale 0, because nothing can be learned about it."""
    is_varying = deviations > MIN_FEATURE_DEVIATION
    scales: FloatArray = is_varying / deviations.clip(min=MIN_FEATURE_DEVIATION)
    return scales


def _append_ones(features: FloatArray) -> FloatArray:
    extended = np.ones((len(features), features.shape[1] + 1), np.float32)
    extended[:, :-1] = features
    return extended


def _initialise_weights(
    linear_weights: FloatArray, query_feature_count: int, rng: Generator
) -> RankerWeights:
    candidate_feature_count = len(linear_weights)
    gate = np.zeros((query_feature_count + 1, candidate_feature_count), np.float32)
    gate[-1] = linear_weights
    by_query = rng.standard_normal((query_feature_count + 1, HIDDEN_UNIT_COUNT), np.float32)
    by_candidate = rng.standard_normal((HIDDEN_UNIT_COUNT, candidate_feature_count), np.float32)
    return RankerWeights(
        gate=gate,
        hidden_by_query=by_query * 0.5 / query_feature_count**0.5,
        hidden_by_candidate=by_candidate / candidate_feature_count**0.5,
        output=np.zeros(HIDDEN_UNIT_COUNT, np.float32),
    )


def _run_forward(weights: RankerWeights, inputs: RankerInputs) -> _Activations:
    features, query_features, is_candidate = inputs
    hidden = weights.hidden_by_candidate @ features.reshape(len(features), -1)
    hidden = hidden.reshape(len(hidden), *is_candidate.shape)
    hidden += (query_features @ weights.hidden_by_query).T[:, :, np.newaxis]
    np.maximum(hidden, 0, out=hidden)
    logits = np.vecmat(query_features @ weights.gate, features.transpose(1, 0, 2))
    logits += (weights.output @ hidden.reshape(len(hidden), logits.size)).reshape(logits.shape)
    logits = np.where(is_candidate, logits, np.float32(-1e30))
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return _Activations(hidden, exponentials / exponentials.sum(axis=1, keepdims=True))


def compute_gradients(
    weights: RankerWeights, inputs: RankerInputs, is_target: BoolArray
) -> RankerWeights:
    """Return the gradient of the mean cross-entropy between the softmax and the targets.

    A query with several targets, such as an order, weighs the square root of their number.
    """
    features, query_features, _ = inputs
    hidden, probabilities = _run_forward(weights, inputs)
    target_counts = is_target.sum(axis=1, keepdims=True, dtype=probabilities.dtype)
    errors = (probabilities - is_target / target_counts) * target_counts**0.5 / len(is_target)
    hidden_errors = weights.output[:, np.newaxis, np.newaxis] * errors
    hidden_errors *= hidden > 0
    flat_features = features.reshape(len(features), -1)
    return RankerWeights(
        gate=query_features.T @ np.matvec(features.transpose(1, 0, 2), errors),
        hidden_by_query=query_features.T @ hidden_errors.sum(axis=2).T,
        hidden_by_candidate=hidden_errors.reshape(len(hidden), -1) @ flat_features.T,
        output=hidden.reshape(len(hidden), -1) @ errors.ravel(),
    )


def _optimise(
    weights: RankerWeights,
    inputs: RankerInputs,
    is_target: BoolArray,
    step_count: int,
    rng: Generator,
) -> None:
    """Update `weights` in place by AdamW (Loshchilov and Hutter, ICLR 2019)."""
    decays = _get_weight_decays(weights)
    means = [np.zeros_like(array) for array in weights]
    mean_squares = [np.zeros_like(array) for array in weights]
    for step in range(1, step_count + 1):
        batch = rng.integers(len(is_target), size=BATCH_SIZE)
        gradients = compute_gradients(weights, inputs.select_queries(batch), is_target[batch])
        rate = LEARNING_RATE * min(1, 2 * (1 - step / step_count))
        for array, gradient, mean, mean_square, decay in zip(
            weights, gradients, means, mean_squares, decays, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            mean_square += 0.01 * (gradient**2 - mean_square)
            deviation = np.sqrt(mean_square / (1 - 0.99**step)) + 1e-8
            array -= rate * (mean / (1 - 0.9**step) / deviation + decay * array)


def _get_weight_decays(weights: RankerWeights) -> RankerWeights:
    """The linear weights w and the biases b do not decay."""
    is_decayed_row = np.ones((len(weights.gate), 1), np.float32)
    is_decayed_row[-1] = 0
    return RankerWeights(
        gate=GATE_WEIGHT_DECAY * is_decayed_row,
        hidden_by_query=WEIGHT_DECAY * is_decayed_row,
        hidden_by_candidate=np.array(WEIGHT_DECAY, np.float32),
        output=np.array(WEIGHT_DECAY, np.float32),
    )
