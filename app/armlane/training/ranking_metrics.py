"""Metrics of ranked lists against held-out hits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import diags_array

from armlane.common.array_types import BoolArray, FloatArray, IntArray
from armlane.data.interactions import InteractionMatrix

MAX_DIVERSITY_LIST_COUNT = 500
"""Diversity is computed on this many lists, because it compares all the users of their items."""


@dataclass(frozen=True, kw_only=True)
class RankingMetrics:
    """Precision, recall, F1, nDCG and diversity are means over the lists."""

    item_indices: IntArray
    """Shape (lists, list length), padded with -1."""
    held_out: InteractionMatrix
    """One row for each list, with at least one hit."""
    training_interactions: InteractionMatrix

    @property
    def hit_count(self) -> int:
        return int(self._is_hit.sum())

    @property
    def precision(self) -> float:
        return float(self._is_hit.mean())

    @property
    def recall(self) -> float:
        return float(np.mean(self._is_hit.sum(axis=1) / self._relevant_counts))

    @property
    def f1(self) -> float:
        hit_counts = self._is_hit.sum(axis=1)
        return float(np.mean(2 * hit_counts / (self._list_length + self._relevant_counts)))

    @property
    def ndcg(self) -> float:
        """Normalised discounted cumulative gain, with a gain of 1 for every hit."""
        discounts = 1 / np.log2(np.arange(self._list_length) + 2)
        ideal_hit_counts = np.minimum(self._relevant_counts, self._list_length)
        ideal_gains = discounts.cumsum()[ideal_hit_counts - 1]
        return float(np.mean(self._is_hit @ discounts / ideal_gains))

    @property
    def coverage(self) -> float:
        """The fraction of the catalogue that is in any list."""
        return len(np.unique(self._recommended_items)) / self.training_interactions.item_count

    @property
    def novelty(self) -> float:
        """The mean −log₂ of the add-one smoothed fraction of users who hit a recommended item."""
        hit_counts = self._training_hit_counts[self._recommended_items]
        popularities = (hit_counts + 1) / (self.training_interactions.user_count + 1)
        return float(-np.log2(popularities).sum() / max(1, len(popularities)))

    @property
    def diversity(self) -> float | None:
        """The mean cosine distance of a list's items, by their users. None if no list has two."""
        users_by_item = self.training_interactions.get_positive_matrix().transpose().to_scipy()
        inverse_norms = 1 / np.sqrt(self._training_hit_counts.clip(min=1))
        unit_vectors = (diags_array(inverse_norms) @ users_by_item).tocsr()
        distances = []
        for padded_items in self.item_indices[:MAX_DIVERSITY_LIST_COUNT]:
            items = padded_items[padded_items >= 0]
            if len(items) > 1:
                item_vectors = unit_vectors[items]
                cosines = (item_vectors @ item_vectors.T).toarray()
                distances.append(1 - cosines[np.triu_indices(len(items), 1)].mean())
        return float(np.mean(distances)) if distances else None

    @property
    def _list_length(self) -> int:
        return int(self.item_indices.shape[1])

    @cached_property
    def _training_hit_counts(self) -> FloatArray:
        return self.training_interactions.count_hits_by_item()

    @cached_property
    def _recommended_items(self) -> IntArray:
        return self.item_indices[self.item_indices >= 0]

    @cached_property
    def _relevant_counts(self) -> IntArray:
        """The number of held-out hits for each list."""
        return self.held_out.count_by_user(self.held_out.is_hit)

    @cached_property
    def _is_hit(self) -> BoolArray:
        """Whether each element of `item_indices` is a held-out hit."""
        item_count = np.int64(self.training_interactions.item_count)
        hits = self.held_out.filter_entries(self.held_out.is_hit)
        hit_keys = hits.user_indices * item_count + hits.item_indices
        list_indices = np.arange(len(self.item_indices))[:, np.newaxis]
        recommended_keys = list_indices * item_count + self.item_indices
        # The key of padding equals that of the previous list's last item.
        is_hit: BoolArray = np.isin(recommended_keys, hit_keys) & (self.item_indices >= 0)
        return is_hit
