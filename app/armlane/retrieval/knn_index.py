"""Exact k-nearest-neighbour search over the rows of a sparse matrix.

A search accumulates the cosine of the query with every row, one tile of rows at a time. No other
supported similarity exceeds the cosine, so most rows are rejected on their cosine alone. The inner
loops use unsigned indices, which Numba need not check for negative values.
"""

from heapq import heappush, heapreplace
from math import ceil
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from armlane.common.array_types import BoolArray, IntArray, SparseMatrix
from armlane.common.csr import CsrMatrix
from armlane.common.jit import (
    FloatMatrix,
    FloatVector,
    IntMatrix,
    IntVector,
    Out,
    Uint64Matrix,
    jit,
    jit_inline,
)

type Similarity = Literal["cosine", "jaccard"]
type _NeighbourHeap = list[tuple[np.float32, np.int32]]
"""A min-heap of (similarity, row)."""

TILE_SIZE = 1 << 17
"""The number of rows that are searched at a time, so that their cosines stay in the CPU cache."""
BLOCK_SIZE = 32
"""The number of rows that a scan can skip on their maximum, which is computed with SIMD."""
MIN_BITSET_DENSITY = 1 / 24
"""Columns that are denser than this are compared faster as bits than as postings."""
MAX_SPARSE_TILE_DENSITY = 1 / 8
"""With fewer postings a row than this, revisiting the postings is faster than scanning a tile."""
WORD_BITS = 64


class KnnIndex(NamedTuple):
    """An inverted index of the rows, and bitsets for the dense columns of a binary matrix."""

    postings: CsrMatrix
    """Shape (columns, rows), with the rows scaled to norm 1. Empty for a column that has a bit."""
    bit_by_column: IntVector
    """Each column's bit in `bitsets`, or -1."""
    bitsets: Uint64Matrix
    """Shape (words, rows)."""
    squared_norms: FloatVector
    """By row. In a binary matrix, this is the row's entry count."""
    is_jaccard: bool
    shrinkage: float
    """Added to the denominator of the similarity."""

    @classmethod
    def from_rows(cls, rows: CsrMatrix, similarity: Similarity, shrinkage: float = 0.0) -> Self:
        squared_norms = rows.to_scipy().power(2).sum(axis=1).astype(np.float32)
        postings = rows.transpose().to_scipy()
        posting_counts = np.diff(postings.indptr)
        has_bit = _select_bitset_columns(rows, posting_counts)
        bitsets = _build_bitsets(postings, np.flatnonzero(has_bit))

        is_posting_kept = np.repeat(~has_bit, posting_counts)
        postings.data *= is_posting_kept / np.sqrt(squared_norms[postings.indices])
        postings.eliminate_zeros()
        return cls(
            postings=CsrMatrix.from_scipy(postings),
            bit_by_column=np.where(has_bit, has_bit.cumsum() - 1, -1).astype(np.int32),
            bitsets=bitsets,
            squared_norms=squared_norms,
            is_jaccard=similarity == "jaccard",
            shrinkage=float(shrinkage),
        )

    def find_neighbours(self, queries: CsrMatrix, own_rows: IntArray, k: int) -> CsrMatrix:
        """Return the similarities of each query's `k` nearest rows, or of all rows if `k` is 0.

        The result has shape (queries, rows), and is padded with explicit zeros. `own_rows` gives
        each query's own row, which is never its neighbour, or -1.
        """
        row_count = len(self.squared_norms)
        neighbour_count = min(k or row_count, row_count)
        shape = (queries.row_count, neighbour_count)
        neighbours = np.zeros(shape, np.int32)
        similarities = np.zeros(shape, np.float32)
        _search_all(self, queries, own_rows.astype(np.int32), neighbours, similarities)
        indptr = np.arange(queries.row_count + 1, dtype=np.int32) * neighbour_count
        return CsrMatrix(indptr, neighbours.ravel(), similarities.ravel(), row_count)


def _select_bitset_columns(rows: CsrMatrix, posting_counts: IntArray) -> BoolArray:
    """Bitsets suit a binary matrix in which two rows usually share a dense column."""
    densities = posting_counts / max(1, rows.row_count)
    is_dense: BoolArray = densities > MIN_BITSET_DENSITY
    expected_shared_count = (densities[is_dense] ** 2).sum()
    if expected_shared_count > 1 and (rows.data == 1).all():
        return is_dense
    return np.zeros_like(is_dense)


def _build_bitsets(postings: SparseMatrix, columns: IntArray) -> NDArray[np.uint64]:
    bitsets = np.zeros((ceil(len(columns) / WORD_BITS), postings.shape[1]), np.uint64)
    for bit, column in enumerate(columns.tolist()):
        rows = postings.indices[postings.indptr[column] : postings.indptr[column + 1]]
        bitsets[bit // WORD_BITS, rows] |= np.uint64(1 << (bit % WORD_BITS))
    return bitsets


class _Query(NamedTuple):
    columns: IntVector
    unit_weights: FloatVector
    """The query's entries, scaled to norm 1."""
    bitset: NDArray[np.uint64]
    posting_starts: IntVector
    """For each of `columns`, the start of its postings in the current tile."""
    posting_stops: IntVector


class _Criteria(NamedTuple):
    """What decides whether a row is a neighbour. It has no arrays, so it is free to pass."""

    neighbour_count: int
    own_row: int
    query_squared_norm: np.float32
    is_jaccard: bool
    shrinkage: np.float32


@jit
def _search_all(
    index: KnnIndex,
    queries: CsrMatrix,
    own_rows: IntVector,
    neighbours: Out[IntMatrix],
    similarities: Out[FloatMatrix],
) -> None:
    block_count = len(index.squared_norms) // BLOCK_SIZE + 1
    cosines = np.zeros(min(TILE_SIZE, block_count * BLOCK_SIZE), np.float32)
    # Numba infers the type of an empty list from a comprehension.
    heap = [(np.float32(0), np.int32(0)) for _ in range(0)]

    for query_index in range(len(neighbours)):
        start = queries.indptr[query_index]
        stop = queries.indptr[query_index + 1]
        if start == stop:
            continue
        weights = queries.data[start:stop]
        squared_norm = np.float32((weights * weights).sum())
        query = _make_query(index, queries.indices[start:stop], weights / np.sqrt(squared_norm))
        criteria = _Criteria(
            neighbour_count=neighbours.shape[1],
            own_row=own_rows[query_index],
            query_squared_norm=squared_norm,
            is_jaccard=index.is_jaccard,
            shrinkage=np.float32(index.shrinkage),
        )
        _search_tiles(index, query, criteria, cosines, heap)
        for column, (similarity, row) in enumerate(heap):
            neighbours[query_index, column] = row
            similarities[query_index, column] = similarity
        heap.clear()


@jit_inline
def _make_query(index: KnnIndex, columns: IntVector, unit_weights: FloatVector) -> _Query:
    bitset = np.zeros(len(index.bitsets), np.uint64)
    for column in columns:
        bit = index.bit_by_column[column]
        if bit >= 0:
            bitset[bit // WORD_BITS] |= np.uint64(1) << np.uint64(bit % WORD_BITS)
    return _Query(
        columns=columns,
        unit_weights=unit_weights,
        bitset=bitset,
        posting_starts=np.empty(len(columns), np.int32),
        posting_stops=index.postings.indptr[columns],
    )


@jit_inline
def _search_tiles(
    index: KnnIndex, query: _Query, criteria: _Criteria, cosines: FloatVector, heap: _NeighbourHeap
) -> None:
    """Fill `heap` with the query's neighbours. `cosines` is zero before and after."""
    has_bits = query.bitset.any()
    threshold = np.float32(0)
    for first_row in range(0, len(index.squared_norms), TILE_SIZE):
        posting_count = _add_posting_cosines(index.postings, query, first_row, cosines)
        if has_bits:
            _add_bitset_cosines(index, query, criteria.query_squared_norm, first_row, cosines)
        if has_bits or posting_count >= MAX_SPARSE_TILE_DENSITY * len(cosines):
            threshold = _collect_by_block(index, criteria, first_row, cosines, threshold, heap)
        else:
            threshold = _collect_by_posting(
                index, query, criteria, first_row, cosines, threshold, heap
            )


@jit_inline
def _add_posting_cosines(
    postings: CsrMatrix, query: _Query, first_row: int, cosines: FloatVector
) -> int:
    """Advance the query's posting ranges to this tile, add their terms and return their count."""
    next_tile_row = first_row + TILE_SIZE
    posting_count = 0
    for entry, column in enumerate(query.columns):
        start = query.posting_stops[entry]
        stop = postings.indptr[column + 1]
        if next_tile_row < postings.column_count:
            stop = start + np.searchsorted(postings.indices[start:stop], next_tile_row)
        weight = query.unit_weights[entry]
        for posting in range(np.uint32(start), np.uint32(stop)):
            offset = np.uint32(postings.indices[posting] - first_row)
            cosines[offset] += weight * postings.data[posting]
        query.posting_starts[entry] = start
        query.posting_stops[entry] = stop
        posting_count += stop - start
    return posting_count


@jit_inline
def _add_bitset_cosines(
    index: KnnIndex, query: _Query, squared_norm: np.float32, first_row: int, cosines: FloatVector
) -> None:
    squared_norms = index.squared_norms[first_row : first_row + TILE_SIZE]
    shared_counts = np.zeros(len(squared_norms), np.int32)
    for word_index in query.bitset.nonzero()[0]:
        query_word = query.bitset[word_index]
        row_words = index.bitsets[word_index, first_row : first_row + TILE_SIZE]
        for offset in range(len(row_words)):
            shared_counts[offset] += _count_bits(query_word & row_words[offset])
    for offset in range(len(squared_norms)):
        norm_product = np.sqrt(squared_norm * max(squared_norms[offset], np.float32(1)))
        cosines[offset] += np.float32(shared_counts[offset]) / norm_product


@jit_inline
def _count_bits(word: np.uint64) -> np.int32:
    """LLVM recognises this algorithm, and compiles it to one population count instruction."""
    pair_counts = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    pair_mask = np.uint64(0x3333333333333333)
    nibble_counts = (pair_counts & pair_mask) + ((pair_counts >> np.uint64(2)) & pair_mask)
    byte_counts = (nibble_counts + (nibble_counts >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int32((byte_counts * np.uint64(0x0101010101010101)) >> np.uint64(56))


@jit_inline
def _collect_by_posting(
    index: KnnIndex,
    query: _Query,
    criteria: _Criteria,
    first_row: int,
    cosines: FloatVector,
    threshold: np.float32,
    heap: _NeighbourHeap,
) -> np.float32:
    """Offer the rows in the query's posting ranges, clear `cosines` and return the threshold."""
    for entry in range(len(query.columns)):
        for row in index.postings.indices[query.posting_starts[entry] : query.posting_stops[entry]]:
            offset = np.uint32(row - first_row)
            if cosines[offset] > threshold:
                similarity = _convert_cosine(cosines[offset], index.squared_norms[row], criteria)
                threshold = max(threshold, _offer_neighbour(heap, row, similarity, criteria))
            cosines[offset] = 0
    return threshold


@jit_inline
def _collect_by_block(
    index: KnnIndex,
    criteria: _Criteria,
    first_row: int,
    cosines: FloatVector,
    threshold: np.float32,
    heap: _NeighbourHeap,
) -> np.float32:
    """Offer the rows of the promising blocks, clear `cosines` and return the threshold."""
    block_maxima = _compute_block_maxima(cosines)
    if threshold == 0 and _is_plain_cosine(criteria):
        threshold = _compute_initial_threshold(block_maxima, criteria.neighbour_count)
    for block in range(len(block_maxima)):
        if block_maxima[block] <= threshold:
            continue
        for offset in range(block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE):
            cosine = cosines[np.uint64(offset)]
            if cosine > threshold:
                row = first_row + offset
                similarity = _convert_cosine(cosine, index.squared_norms[row], criteria)
                threshold = max(threshold, _offer_neighbour(heap, row, similarity, criteria))
    cosines[:] = 0
    return threshold


@jit_inline
def _compute_block_maxima(cosines: FloatVector) -> FloatVector:
    # Non-negative floats are ordered like their bit patterns, and an integer maximum vectorises.
    bit_patterns = cosines.view(np.int32)
    maxima = np.empty(len(cosines) // BLOCK_SIZE, np.int32)
    for block in range(len(maxima)):
        maximum = np.int32(0)
        for offset in range(BLOCK_SIZE):
            maximum = max(maximum, bit_patterns[np.uint64(block * BLOCK_SIZE + offset)])
        maxima[block] = maximum
    return maxima.view(np.float32)


@jit_inline
def _compute_initial_threshold(block_maxima: FloatVector, neighbour_count: int) -> np.float32:
    """Return a cosine that `neighbour_count` rows exceed, even without the query's own row."""
    rank = neighbour_count + 1
    if rank >= len(block_maxima):
        return np.float32(0)
    cosine: np.float32 = np.partition(block_maxima, len(block_maxima) - rank)[-rank]
    return cosine * np.float32(0.999999)


@jit_inline
def _is_plain_cosine(criteria: _Criteria) -> bool:
    return not (criteria.is_jaccard or criteria.shrinkage)


@jit_inline
def _convert_cosine(
    cosine: np.float32, row_squared_norm: np.float32, criteria: _Criteria
) -> np.float32:
    """Return the configured similarity of a row that has this cosine with the query."""
    if _is_plain_cosine(criteria):
        return cosine
    norm_product: np.float32 = np.sqrt(criteria.query_squared_norm * row_squared_norm)
    inner_product = cosine * norm_product
    union_size = criteria.query_squared_norm + row_squared_norm - inner_product
    denominator = union_size if criteria.is_jaccard else norm_product
    return inner_product / (denominator + criteria.shrinkage)


@jit_inline
def _offer_neighbour(
    heap: _NeighbourHeap, row: int, similarity: np.float32, criteria: _Criteria
) -> np.float32:
    """Add `row` if it is among the nearest, and return the similarity that the next must exceed."""
    if row != criteria.own_row:
        if len(heap) < criteria.neighbour_count:
            heappush(heap, (similarity, np.int32(row)))
        elif similarity > heap[0][0]:
            heapreplace(heap, (similarity, np.int32(row)))
    return heap[0][0] if len(heap) == criteria.neighbour_count else np.float32(0)
