"""The product of two sparse matrices, as scored candidates."""

import numpy as np

from armlane.common.csr import CsrMatrix
from armlane.common.jit import FloatMatrix, IntMatrix, IntVector, Out, jit
from armlane.retrieval.candidates import MISSING_SCORE, ScoredCandidates

MIN_DENSE_FRACTION = 1 / 4
"""If a row of the product can fill this fraction of the columns, a dense result is faster."""


def multiply_sparse(left: CsrMatrix, right: CsrMatrix) -> ScoredCandidates:
    """Return `left @ right`, where a zero is a missing score. No entry may be negative."""
    term_counts = np.empty(left.row_count, np.int32)
    _count_terms(left, right.indptr, term_counts)
    max_term_count = int(term_counts.max(initial=0))
    if max_term_count >= MIN_DENSE_FRACTION * right.column_count:
        scores = np.zeros((left.row_count, right.column_count), np.float32)
        _multiply_into_dense(left, right, scores)
        return ScoredCandidates(scores)
    # The kernel writes one column past the last candidate.
    candidates = ScoredCandidates.allocate(left.row_count, max_term_count + 1)
    _multiply_into_candidates(left, right, candidates.scores, candidates.item_indices)
    return candidates


@jit
def _count_terms(left: CsrMatrix, right_indptr: IntVector, term_counts: Out[IntVector]) -> None:
    """Count the multiplications that each row of the product takes."""
    for row in range(len(term_counts)):
        term_count = 0
        for right_row in left.indices[left.indptr[row] : left.indptr[row + 1]]:
            term_count += right_indptr[right_row + 1] - right_indptr[right_row]
        term_counts[row] = term_count


# The inner loops use unsigned indices, which Numba need not check for negative values.


@jit
def _multiply_into_dense(left: CsrMatrix, right: CsrMatrix, scores: Out[FloatMatrix]) -> None:
    for row in range(len(scores)):
        sums = scores[row]
        for left_entry in range(left.indptr[row], left.indptr[row + 1]):
            weight = left.data[left_entry]
            if weight == 0:
                continue
            right_row = left.indices[left_entry]
            start = np.uint32(right.indptr[right_row])
            stop = np.uint32(right.indptr[right_row + 1])
            for right_entry in range(start, stop):
                sums[np.uint32(right.indices[right_entry])] += weight * right.data[right_entry]
        for column in range(len(sums)):
            sums[column] = sums[column] if sums[column] > 0 else MISSING_SCORE


@jit
def _multiply_into_candidates(
    left: CsrMatrix, right: CsrMatrix, scores: Out[FloatMatrix], item_indices: Out[IntMatrix]
) -> None:
    sums = np.zeros(right.column_count, np.float32)
    for row in range(len(scores)):
        candidates = item_indices[row]
        candidate_count = 0
        for left_entry in range(left.indptr[row], left.indptr[row + 1]):
            weight = left.data[left_entry]
            right_row = left.indices[left_entry]
            start = np.uint32(right.indptr[right_row])
            stop = np.uint32(right.indptr[right_row + 1])
            for right_entry in range(start, stop):
                item = np.uint32(right.indices[right_entry])
                is_first_term = sums[item] == 0
                sums[item] += weight * right.data[right_entry]
                # Branch-free: every item is written, but kept only at its first positive term.
                candidates[candidate_count] = item
                candidate_count += is_first_term & (sums[item] > 0)
        candidates[candidate_count] = -1
        for column in range(candidate_count):
            scores[row, column] = sums[candidates[column]]
            sums[candidates[column]] = 0
