"""The output of the pipeline."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from armlane.common.array_types import BoolArray, FloatArray, IntArray
from armlane.data.impressions import SourceRuns
from armlane.schemas import Reason

SCORE_DECIMALS = 6


class RankedList(NamedTuple):
    item_indices: list[int]
    scores: list[float]
    source_runs: SourceRuns
    is_fallback: bool
    reasons: Sequence[Reason] = ()
    """One for each item if the request asked for them."""

    def get_sources(self) -> list[str]:
        """Return the source of each position."""
        return [source for source, length in self.source_runs for _ in range(length)]


@dataclass(frozen=True)
class RankedBatch:
    """One row for each query, best item first. Past a row's length, its items are -1."""

    item_indices: IntArray
    scores: FloatArray
    source_indices: IntArray
    """The source of each position, as an index into `source_names`."""
    source_names: Sequence[str]
    lengths: IntArray
    is_fallback: BoolArray
    """Whether the query's own source was unable to fill the list."""

    def __iter__(self) -> Iterator[RankedList]:
        rows = zip(
            self.item_indices.tolist(),
            self.scores.astype(float).round(SCORE_DECIMALS).tolist(),
            self.source_indices.tolist(),
            self.lengths.tolist(),
            self.is_fallback.tolist(),
            strict=True,
        )
        for item_indices, scores, source_indices, length, is_fallback in rows:
            source_runs = self._encode_sources(source_indices[:length])
            yield RankedList(item_indices[:length], scores[:length], source_runs, is_fallback)

    def sort_by(self, scores: FloatArray, max_lengths: IntArray) -> Self:
        """Replace the scores, sort each row by them, and cut it to its maximum length."""
        order = np.argsort(np.where(self.item_indices < 0, np.inf, -scores), axis=1)
        rows = np.arange(len(order))[:, None]
        lengths = np.minimum(self.lengths, max_lengths)
        is_kept = np.arange(order.shape[1]) < lengths[:, None]
        return replace(
            self,
            item_indices=np.where(is_kept, self.item_indices[rows, order], -1),
            scores=scores[rows, order].astype(np.float32),
            source_indices=self.source_indices[rows, order],
            lengths=lengths,
        )

    def _encode_sources(self, source_indices: list[int]) -> SourceRuns:
        length = len(source_indices)
        if length and source_indices.count(source_indices[0]) == length:  # the common case
            return [(self.source_names[source_indices[0]], length)]
        return encode_sources(map(self.source_names.__getitem__, source_indices))


def score_by_rank(length: int) -> list[float]:
    """Return the scores of a list whose order does not follow from the scores of one source."""
    return [round(1 / rank, SCORE_DECIMALS) for rank in range(1, length + 1)]


def encode_sources(sources: Iterable[str]) -> SourceRuns:
    return [(source, len([*run])) for source, run in groupby(sources)]
