"""Selection of rows from parallel columns that are grouped by a CSR index pointer."""

from typing import NamedTuple

import numpy as np

from armlane.common.array_types import BoolArray, IntArray
from armlane.common.jit import IntVector, Out, jit


class RowSelection(NamedTuple):
    indptr: IntArray
    """The index pointer of the result."""
    entry_indices: IntArray
    """For each entry of the result, its index in the original columns."""


def select_rows(indptr: IntArray, rows: IntArray, max_length: int) -> RowSelection:
    """Select the last `max_length` entries of each of `rows`. Row -1 gives an empty row."""
    ends = indptr.take(rows + 1)
    return select_ranges(np.maximum(indptr.take(rows), ends - max_length), ends)


def select_ranges(starts: IntArray, ends: IntArray) -> RowSelection:
    """Return one row for each range of entries. A range that ends before its start is empty."""
    lengths = np.maximum(ends - starts, 0)
    selected_indptr = np.zeros(len(starts) + 1, np.int32)
    np.add.accumulate(lengths, out=selected_indptr[1:])
    entry_indices = np.empty(selected_indptr.item(-1), np.int32)
    _expand_ranges(starts, selected_indptr, entry_indices)
    return RowSelection(selected_indptr, entry_indices)


def select_entries(indptr: IntArray, mask: BoolArray) -> RowSelection:
    """Keep every row, with only the entries in `mask`."""
    entry_indices = np.flatnonzero(mask)
    return RowSelection(entry_indices.searchsorted(indptr).astype(np.int32), entry_indices)


def expand_indptr(indptr: IntArray) -> IntArray:
    """Return the row of each entry."""
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


@jit
def _expand_ranges(starts: IntVector, indptr: IntVector, entry_indices: Out[IntVector]) -> None:
    for row, start in enumerate(starts):
        row_entries = entry_indices[indptr[row] : indptr[row + 1]]
        for offset in range(len(row_entries)):
            row_entries[offset] = start + offset
