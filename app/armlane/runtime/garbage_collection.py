"""The tuning of the cyclic garbage collector that all processes share."""

import gc

GC_THRESHOLD = 100_000
"""Above the object count of a batch or a chunk of rows, which would be traversed many times."""


def configure_garbage_collection() -> None:
    gc.set_threshold(GC_THRESHOLD)
