"""The table of faults, by name."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from loadtest.deployment import Deployment, Need


@dataclass(frozen=True, kw_only=True)
class Fault:
    inject: Callable[[Deployment], None]
    may_lose_impressions: bool = False
    """Only a fault of Redis may keep served impressions out of the counts."""
    may_reuse_epochs: bool = False
    """Only after a restore may an epoch number be published again."""
    needs: Collection[Need] = ()


FAULTS: dict[str, Fault] = {}


def register_fault(**properties):
    def register(inject):
        FAULTS[inject.__name__] = Fault(inject=inject, **properties)
        return inject

    return register
