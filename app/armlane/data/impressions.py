"""Impressions: the log of the lists that were served."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

DEFAULT_PLACEMENT = "default"
"""The placement of a call to /recommend that names none."""
SIMILAR_PLACEMENT = "similar"
"""The placement of a call to /similar that names none."""

INTERLEAVED_ARM = "interleaved"
"""The arm name of a list that two arms drafted, and the source of positions that neither owns."""

MAX_IMPRESSION_RANK = 10
"""Items down to this rank train as ignored when they get no feedback. Few users look further."""

type SourceRuns = Sequence[tuple[str, int]]
"""Run-length encoding of the source of each position, such as [("mf", 8), ("fallback", 2)]."""


class Impression(NamedTuple):
    """One served list.

    Redis stores the fields by position, so a new field goes last and has a default.
    """

    id: str
    user_id: str
    epoch: int
    arm: str
    is_fallback: bool
    served_at: float
    item_ids: Sequence[str]
    placement: str = DEFAULT_PLACEMENT
    context: str = ""
    anchor_item_id: str | None = None
    """For a list of similar items, the item that they are similar to."""
    source_runs: SourceRuns = ()
    """Empty if the sources were not recorded."""

    def get_sources(self) -> list[str]:
        """Return the source of each position."""
        return expand_source_runs(self.source_runs)


class ShownItems(NamedTuple):
    """The fields of an impression that training uses."""

    user_id: str
    item_ids: Sequence[str]


def expand_source_runs(source_runs: SourceRuns) -> list[str]:
    return [source for source, length in source_runs for _ in range(length)]


def make_impression_id_prefix(timestamp: float) -> str:
    """Return the prefix of the ids made at `timestamp`. Ids sort by time, so indexes append."""
    return f"{max(0, int(timestamp * 1000)):012x}"


def make_impression_id(timestamp: float) -> str:
    return make_impression_id_prefix(timestamp) + secrets.token_hex(8)


def get_first_page_id(impression_id: str) -> str:
    """Return the id of page one. The id of a later page is `{own id}-{id of page one}`."""
    return impression_id.rpartition("-")[2]


def make_anonymous_user_id(impression_id: str) -> str:
    """Return the user id of a /similar call that has none. All of its pages share it."""
    return f"anonymous-{get_first_page_id(impression_id)}"
