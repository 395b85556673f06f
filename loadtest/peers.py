"""Compares Armlane's arms with implicit and LensKit, on one file and one thread.

`.venv/bin/python -m loadtest.peers FILE [PYTHON]`, where PYTHON has LensKit 0.14 installed.
Each output row is: task, Armlane, the peer, and a ratio that is above 1 where Armlane is better.
"""

import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from numpy.random import Generator
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from armlane.arms import Model
from armlane.arms.item_knn import ItemKnn
from armlane.arms.mf import MatrixFactorisation
from armlane.arms.user_knn import UserKnn
from armlane.common.array_types import FloatArray, IntArray
from armlane.data.query import QueryBatch
from armlane.importing.interactions import InteractionFile
from armlane.importing.options import ImportOptions
from armlane.lab.dataset import RatingsDataset
from armlane.lab.evaluation import create_evaluation_split
from armlane.ranking.fallback import create_fallback_source
from armlane.ranking.pipeline import RankingPipeline
from armlane.training.offline_evaluation import EvaluationSplit

HELD_OUT_FRACTION = 0.2
FACTOR_COUNTS = (16, 64)
REFIT_COUNT = 50
GROWTH_PER_REFIT = 1.01
REQUEST_COUNT = 1024
BATCH_SIZES = (1, 16)
LIST_LENGTH = 10
REPEAT_COUNT = 5


@dataclass(frozen=True)
class ImplicitAlsModel:
    """Adapts implicit's model to Armlane's evaluation."""

    als: AlternatingLeastSquares

    def score(self, queries: QueryBatch, rng: Generator) -> FloatArray:
        return self.als.user_factors[queries.user_indices] @ self.als.item_factors.T


class PeerComparison:
    def __init__(self, split: EvaluationSplit, rng: Generator) -> None:
        self._split = split
        self._data = split.training_data
        self._hits = csr_matrix(self._data.interactions.get_positive_matrix().to_scipy())
        self._rng = rng

    def compare_als(self, factor_count: int) -> None:
        arm = MatrixFactorisation(factors=factor_count)
        previous_model = self._fit_on_growing_data(arm)
        model = arm.fit(self._data, previous_model, self._rng)
        peer = self._fit_implicit_als(factor_count)

        peer_seconds = measure_seconds(lambda: self._fit_implicit_als(factor_count))
        fit_seconds = measure_seconds(lambda: arm.fit(self._data, None, self._rng))
        print_fit_row(f"ALS from scratch, {factor_count} factors", fit_seconds, peer_seconds)
        refit_seconds = measure_seconds(lambda: arm.fit(self._data, previous_model, self._rng))
        print_fit_row("A refit after 1% new data", refit_seconds, peer_seconds)

        ndcg = self._measure_ndcg(model)
        peer_ndcg = self._measure_ndcg(ImplicitAlsModel(peer))
        task = f"nDCG@{LIST_LENGTH} after {REFIT_COUNT} refits"
        print(f"| {task} | {ndcg:.4f} | {peer_ndcg:.4f} | {ndcg / peer_ndcg:.3f} |")

        for batch_size in BATCH_SIZES:
            seconds = self._measure_request_seconds(model, batch_size)
            for mode, is_folded_in in (
                ("solving for the user", True),
                ("from stored factors", False),
            ):
                peer_seconds = self._measure_implicit_request_seconds(
                    peer, batch_size, is_folded_in
                )
                task = f"A list, {batch_size} at a time, against implicit {mode}"
                print_request_row(task, seconds, peer_seconds)

    def compare_item_knn(self) -> None:
        peer = CosineRecommender(K=100, num_threads=1)
        float64_hits = self._hits.astype(np.float64)
        peer_seconds = measure_seconds(lambda: peer.fit(float64_hits, show_progress=False))
        seconds = measure_seconds(lambda: ItemKnn().fit(self._data, None, self._rng))
        print_fit_row("Fitting item kNN", seconds, peer_seconds)

    def compare_user_knn(self, lenskit_python: str) -> None:
        script = Path(__file__).with_name("lenskit_knn.py")
        environment = os.environ | {"NUMBA_NUM_THREADS": "1"}
        with TemporaryDirectory() as directory:
            hits_path = Path(directory, "hits.npy")
            np.save(hits_path, np.column_stack(self._hits.nonzero()))
            output = subprocess.check_output([lenskit_python, script, hits_path], env=environment)
        model = UserKnn().fit(self._data, None, self._rng)
        for batch_size in BATCH_SIZES:
            seconds = self._measure_request_seconds(model, batch_size)
            print_request_row(f"A list by user kNN, {batch_size} at a time", seconds, float(output))

    def _fit_on_growing_data(self, arm: MatrixFactorisation) -> Model:
        """Return the warm-started model that is one refit short of having seen all the data."""
        arrival_times = self._rng.random(len(self._data.interactions.item_indices))
        model = None
        for remaining_refit_count in range(REFIT_COUNT, 0, -1):
            is_future = arrival_times >= GROWTH_PER_REFIT**-remaining_refit_count
            model = arm.fit(self._data.hold_out(is_future), model, self._rng)
        return model

    def _fit_implicit_als(self, factor_count: int) -> AlternatingLeastSquares:
        als = AlternatingLeastSquares(
            factors=factor_count, regularization=10, alpha=2, num_threads=1, random_state=0
        )
        als.fit(self._hits, show_progress=False)
        return als

    def _measure_ndcg(self, model: Model) -> float:
        return self._split.evaluate_model(model, "popularity", LIST_LENGTH, self._rng).ndcg

    def _get_user_batches(self, batch_size: int) -> IntArray:
        return np.arange(REQUEST_COUNT).reshape(-1, batch_size) % self._data.user_count

    def _measure_request_seconds(self, model: Model, batch_size: int) -> float:
        fallback = create_fallback_source("popularity", self._data.item_count)
        pipeline = RankingPipeline(fallback=fallback, rng=self._rng)
        batches = self._get_user_batches(batch_size)

        def rank_batches() -> None:
            for users in batches:
                queries = QueryBatch.from_training_data(self._data, users)
                pipeline.rank_with_model(model, queries, LIST_LENGTH)

        return measure_seconds(rank_batches) / REQUEST_COUNT

    def _measure_implicit_request_seconds(
        self, als: AlternatingLeastSquares, batch_size: int, is_folded_in: bool
    ) -> float:
        batches = self._get_user_batches(batch_size)
        if batch_size == 1:
            batches = batches.ravel().tolist()  # implicit's single-user path takes a scalar.

        def rank_batches() -> None:
            for users in batches:
                als.recommend(users, self._hits[users], LIST_LENGTH, recalculate_user=is_folded_in)

        return measure_seconds(rank_batches) / REQUEST_COUNT


def measure_seconds(action: Callable[[], object]) -> float:
    """Return the minimum over several runs, which is the least affected by other processes."""
    return min(timeit.repeat(action, number=1, repeat=REPEAT_COUNT))


def print_fit_row(task: str, seconds: float, peer_seconds: float) -> None:
    print(f"| {task} | {seconds:.3g} s | {peer_seconds:.3g} s | {peer_seconds / seconds:.1f} |")


def print_request_row(task: str, seconds: float, peer_seconds: float) -> None:
    timings = f"{1e6 * seconds:.1f} µs | {1e6 * peer_seconds:.1f} µs"
    print(f"| {task} | {timings} | {peer_seconds / seconds:.1f} |")


def compare_with_peers(path: Path, lenskit_python: str | None) -> None:
    rng = np.random.default_rng(0)
    dataset = RatingsDataset.from_file(InteractionFile(path, ImportOptions()))
    split = create_evaluation_split(dataset, "random", HELD_OUT_FRACTION, rng)
    comparison = PeerComparison(split, rng)
    for factor_count in FACTOR_COUNTS:
        comparison.compare_als(factor_count)
    comparison.compare_item_knn()
    if lenskit_python:
        comparison.compare_user_knn(lenskit_python)


if __name__ == "__main__":
    with threadpool_limits(1):
        compare_with_peers(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
