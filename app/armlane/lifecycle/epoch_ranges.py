"""Splits ranges of epochs into the blocks of a binary tree, whose sums can be cached.

A block's length is a power of two, from `LEAF_LENGTH` up, and the number of epochs before it is
a multiple of its length. Any range consists of a logarithmic number of blocks, and of fewer than
`LEAF_LENGTH` single epochs at each end.
"""

from collections.abc import Callable
from math import inf

LEAF_LENGTH = 8
DETAILED_EPOCH_COUNT = 32
"""`split_by_age` leaves at least this many of the latest epochs single."""
MAX_LENGTH_PER_AGE = 0.5


def split_into_blocks(epochs: range) -> list[range]:
    """Return the fewest blocks and single epochs that make up `epochs`, oldest first."""
    return _split_range(epochs, get_max_length=lambda _: inf)


def split_by_age(epochs: range) -> list[range]:
    """Like `split_into_blocks`, but keep each block short relative to the epochs after it."""
    return _split_range(
        epochs, lambda age: age * MAX_LENGTH_PER_AGE if age >= DETAILED_EPOCH_COUNT else 1
    )


def split_in_half(block: range) -> list[range]:
    """Return the children of `block`. A leaf has none."""
    half_length = len(block) // 2
    return [block[:half_length], block[half_length:]] if len(block) > LEAF_LENGTH else []


def _split_range(epochs: range, get_max_length: Callable[[int], float]) -> list[range]:
    """`get_max_length` takes the number of epochs after a block."""
    start = max(1, epochs.start)
    stop = epochs.stop
    parts = []
    while stop > start:
        last_epoch = stop - 1
        length = last_epoch & -last_epoch  # the highest power of two that divides it
        max_length = min(stop - start, get_max_length(epochs.stop - stop))
        while length > max_length:
            length //= 2
        parts.append(range(stop - length if length >= LEAF_LENGTH else last_epoch, stop))
        stop = parts[-1].start
    return parts[::-1]
