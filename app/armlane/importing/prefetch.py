"""Overlaps the stages of a pipeline, whose libraries release the GIL."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch_items[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, none of which may be None, while a thread produces the next one."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, iterator, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, iterator, None)
            yield item
