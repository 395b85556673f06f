"""Offline evaluation of arms on held-out ratings."""

import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from armlane.arms import Model
from armlane.common.array_types import FloatArray
from armlane.errors import InputError
from armlane.lab.dataset import RatingsDataset
from armlane.lifecycle.routing_config import RoutingConfig
from armlane.training.fitting import fit_spec, require_offline
from armlane.training.offline_evaluation import EvaluationSplit, select_latest_entries

type SplitKind = Literal["time", "random"]

MAX_USER_COUNT = 20_000
QUERIES_PER_BATCH = 64
"""Bounds the memory of scoring every item for every query."""


class EvaluationResult(NamedTuple):
    """The field names are the keys of the `--json` output."""

    precision: float
    recall: float
    f1: float
    ndcg: float
    coverage: float
    novelty: float
    diversity: float | None
    fit_seconds: float
    mae: float | None = None
    """The three rating errors are None unless the data has ratings and the arm predicts them."""
    mse: float | None = None
    rmse: float | None = None


def create_evaluation_split(
    dataset: RatingsDataset, kind: SplitKind, held_out_fraction: float, rng: Generator
) -> EvaluationSplit:
    if kind == "time":
        if not dataset.has_timestamps:
            raise InputError("--split time needs a timestamp in every row. Pass --split random")
        held_out_mask = select_latest_entries(dataset.interactions, held_out_fraction)
    else:
        held_out_mask = rng.random(len(dataset.timestamps)) < held_out_fraction
    split = EvaluationSplit.from_mask(
        dataset.to_training_data(), held_out_mask, rng, MAX_USER_COUNT
    )
    if not len(split.queries):
        raise InputError(
            f"No hits are held out with --split {kind} and --held-out {held_out_fraction:g}; "
            "expected at least one. Check these options and --hit-threshold"
        )
    return split


def evaluate_arms(
    split: EvaluationSplit,
    config: RoutingConfig,
    list_length: int,
    rng: Generator,
    *,
    has_ratings: bool,
) -> Iterator[tuple[str, EvaluationResult]]:
    """Fit and evaluate `config.arms` and `config.offline_arms`, yielding each name and result."""
    specs = config.get_all_specs()
    require_offline(specs)
    for name, spec in specs.items():
        started_at = time.perf_counter()
        model = fit_spec(spec, split.training_data, rng)
        fit_seconds = time.perf_counter() - started_at
        metrics = split.evaluate_model(model, config.fill, list_length, rng)
        result = EvaluationResult(
            precision=metrics.precision,
            recall=metrics.recall,
            f1=metrics.f1,
            ndcg=metrics.ndcg,
            coverage=metrics.coverage,
            novelty=metrics.novelty,
            diversity=metrics.diversity,
            fit_seconds=fit_seconds,
        )
        if has_ratings and spec.arm_type.predicts_grades:
            errors = _compute_rating_errors(model, split, rng)
            mse = float(np.mean(errors**2))
            result = result._replace(mae=float(np.abs(errors).mean()), mse=mse, rmse=mse**0.5)
        yield name, result


def _compute_rating_errors(model: Model, split: EvaluationSplit, rng: Generator) -> FloatArray:
    """Return the error for each held-out entry. Grades differ from ratings by a constant."""
    errors = []
    query_count = len(split.queries)
    for start in range(0, query_count, QUERIES_PER_BATCH):
        query_indices = np.arange(start, min(start + QUERIES_PER_BATCH, query_count))
        scores = model.score(split.queries.select_queries(query_indices), rng)
        held_out = split.held_out.select_users(query_indices)
        errors.append(
            scores[held_out.user_indices, held_out.item_indices] - held_out.entries.grades
        )
    return np.concatenate(errors, dtype=float)
