"""A reranker for similar items that learns which candidates are clicked beside each anchor item.

A candidate's click ratio is its clicks divided by those that an average candidate gets at the same
positions. The ratio has a Gamma prior whose mean falls with the rank in the arm's list, so the
arm's order holds until clicks contradict it. Lists are ordered by Thompson sampling.
"""

from dataclasses import dataclass
from math import log2
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from armlane.common.array_types import FloatArray, IntArray
from armlane.data.query import QueryBatch
from armlane.retrieval.ranked_batch import RankedBatch

MAX_CANDIDATES_PER_ANCHOR = 50
"""Candidates whose counts are kept, at 16 bytes each."""
MAX_IMPRESSIONS_PER_ANCHOR = 20_000
"""Weighted impressions above which an anchor's counts are scaled down, so that old ones decay."""
PRIOR_CLICK_COUNT = 8
NEUTRAL_RANK = 10
"""The rank whose prior click ratio is 1."""
POSTERIOR_SCALE = 0.5
"""The standard deviation of a draw relative to the posterior's (Chapelle and Li, NIPS 2011)."""

_SENTINEL_KEY = -(2**62)


class CandidateCounts(NamedTuple):
    """Parallel arrays with one entry for each impression or click of a candidate."""

    anchor_items: IntArray
    candidate_items: IntArray
    weighted_impressions: FloatArray
    clicks: FloatArray


def get_position_weight(position: int) -> float:
    """Return the weight of an impression at `position`, counted from 0, as in DCG."""
    return 1 / log2(2 + position)


@dataclass(frozen=True)
class ItemBandit:
    pair_keys: NDArray[np.int64]
    """Sorted (anchor, candidate) keys. The first is a sentinel below every other."""
    weighted_impressions: FloatArray
    clicks: FloatArray
    click_rate: float
    """Clicks per weighted impression, over all pairs."""

    extra_candidate_count: ClassVar[int] = 20

    @classmethod
    def empty(cls) -> Self:
        return cls(
            pair_keys=np.array([_SENTINEL_KEY]),
            weighted_impressions=np.zeros(1, np.float32),
            clicks=np.zeros(1, np.float32),
            click_rate=0.0,
        )

    def update(self, counts: CandidateCounts) -> Self:
        """Add `counts`, decay the busiest anchors, and keep each anchor's best-known candidates."""
        if not len(counts.anchor_items):
            return self
        added_keys = _make_pair_keys(counts.anchor_items, counts.candidate_items)
        keys, key_indices = np.unique(np.append(self.pair_keys, added_keys), return_inverse=True)
        all_impressions = np.append(self.weighted_impressions, counts.weighted_impressions)
        impressions = np.bincount(key_indices, all_impressions)
        clicks = np.bincount(key_indices, np.append(self.clicks, counts.clicks))

        _, anchor_starts, anchors = np.unique(keys >> 32, return_index=True, return_inverse=True)
        anchor_impressions = np.bincount(anchors, impressions).clip(min=MAX_IMPRESSIONS_PER_ANCHOR)
        decay = (MAX_IMPRESSIONS_PER_ANCHOR / anchor_impressions)[anchors]
        impressions = impressions * decay
        clicks = clicks * decay
        click_rate = min(1.0, float(clicks.sum() / (impressions.sum() + 1)))

        evidence = clicks + click_rate * impressions
        order = np.lexsort((-evidence, anchors))
        rank_within_anchor = np.arange(len(order)) - anchor_starts[anchors]
        kept = np.sort(order[rank_within_anchor < MAX_CANDIDATES_PER_ANCHOR])
        return type(self)(
            pair_keys=keys[kept],
            weighted_impressions=impressions[kept].astype(np.float32),
            clicks=clicks[kept].astype(np.float32),
            click_rate=click_rate,
        )

    def score(self, queries: QueryBatch, candidates: RankedBatch, rng: Generator) -> FloatArray:
        if queries.anchor_items is None:
            raise ValueError("queries.anchor_items is None; expected queries for similar items")
        return self.sample_click_ratios(queries.anchor_items, candidates.item_indices, rng)

    def sample_click_ratios(
        self, anchor_items: IntArray, candidate_items: IntArray, rng: Generator
    ) -> FloatArray:
        """Draw a ratio for each candidate. Each anchor has a row of candidates, best first."""
        keys = _make_pair_keys(anchor_items[:, None], candidate_items)
        indices = self.pair_keys.searchsorted(keys, side="right") - 1
        is_known = self.pair_keys[indices] == keys
        prior_ratios = np.sqrt(NEUTRAL_RANK / np.arange(1, candidate_items.shape[1] + 1))
        clicks = PRIOR_CLICK_COUNT + is_known * self.clicks[indices]
        expected_clicks = (
            PRIOR_CLICK_COUNT / prior_ratios
            + is_known * self.weighted_impressions[indices] * self.click_rate
        )
        variance_scale = POSTERIOR_SCALE**2
        ratios: FloatArray = rng.gamma(clicks / variance_scale, variance_scale / expected_clicks)
        return ratios


def _make_pair_keys(anchor_items: IntArray, candidate_items: IntArray) -> NDArray[np.int64]:
    return (anchor_items.astype(np.int64) << 32) + candidate_items
