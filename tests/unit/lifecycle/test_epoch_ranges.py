from itertools import chain

import numpy as np
import pytest

from armlane.lifecycle.epoch_ranges import split_by_age, split_into_blocks


@pytest.mark.parametrize("split", [split_into_blocks, split_by_age])
def test_parts_are_few_aligned_and_cover_the_range(split):
    for start, stop in np.sort(np.random.default_rng(0).integers(1, 5000, (200, 2))).tolist():
        parts = split(range(start, stop))
        assert list(chain.from_iterable(parts)) == list(range(start, stop))
        assert all((part.start - 1) % len(part) == 0 for part in parts)
        assert {len(part) for part in parts} <= {1, *(2**power for power in range(3, 13))}
        assert len(parts) < 80


def test_blocks_are_short_relative_to_their_age():
    parts = split_by_age(range(1, 4001))
    assert all(len(part) == 1 for part in parts[-32:])
    assert all(len(part) <= max(1, (4001 - part.stop) / 2) for part in parts)
