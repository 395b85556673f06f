"""`armlane evaluate FILE`: offline evaluation on held-out ratings."""

import json
from collections.abc import Mapping

import numpy as np

from armlane.cli.console import create_progress_bar, create_table, print_note, stdout_console
from armlane.cli.datasets import load_dataset
from armlane.importing.interactions import InteractionFile
from armlane.lab.evaluation import (
    EvaluationResult,
    SplitKind,
    create_evaluation_split,
    evaluate_arms,
)
from armlane.lifecycle.routing_config import RoutingConfig

type MetricValues = Mapping[str, float | None]
"""By JSON field. None where a metric does not apply to the arm."""

_RANKING_HEADINGS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "ndcg": "nDCG",
    "coverage": "Coverage",
    "novelty": "Novelty",
    "diversity": "Diversity",
}
_RATING_ERROR_HEADINGS = {"mae": "MAE", "mse": "MSE", "rmse": "RMSE"}


def evaluate_file(
    file: InteractionFile,
    config: RoutingConfig,
    *,
    split_kind: SplitKind | None,
    held_out_fraction: float,
    list_length: int,
    as_json: bool,
) -> None:
    dataset = load_dataset(file)
    rng = np.random.default_rng(config.seed)
    if split_kind is None:
        split_kind = "time" if dataset.has_timestamps else "random"
    split = create_evaluation_split(dataset, split_kind, held_out_fraction, rng)
    print_note(
        f"A {split_kind} split, with lists of {list_length} for {len(split.queries):,} users."
    )

    has_ratings = dataset.hit_threshold is not None
    results = evaluate_arms(split, config, list_length, rng, has_ratings=has_ratings)
    arm_count = len(config.get_all_specs())
    with create_progress_bar() as progress_bar:
        metrics_by_arm = {
            arm: _serialise_result(result)
            for arm, result in progress_bar.track(results, arm_count, description="Evaluating")
        }

    if as_json:
        print(json.dumps(metrics_by_arm))
    else:
        _print_metrics(metrics_by_arm, _RANKING_HEADINGS)
        _print_metrics(metrics_by_arm, _RATING_ERROR_HEADINGS)


def _serialise_result(result: EvaluationResult) -> MetricValues:
    return {
        "precision": result.precision,
        "recall": result.recall,
        "f1": result.f1,
        "ndcg": result.ndcg,
        "coverage": result.coverage,
        "novelty": result.novelty,
        "diversity": result.diversity,
        "fit_seconds": result.fit_seconds,
        "mae": result.mae,
        "mse": result.mse,
        "rmse": result.rmse,
    }


def _print_metrics(metrics_by_arm: Mapping[str, MetricValues], headings: Mapping[str, str]) -> None:
    """Print a table of the metrics in `headings`, for the arms that have any of them."""
    rows = {}
    for arm, metrics in metrics_by_arm.items():
        values = [metrics[field] for field in headings]
        if any(value is not None for value in values):
            rows[arm] = ["-" if value is None else f"{value:.4f}" for value in values]
    if rows:
        stdout_console.print("", create_table(["Arm", *headings.values()], rows))
