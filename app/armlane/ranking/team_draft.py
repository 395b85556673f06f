"""Team-draft interleaving: two arms take turns to add their best remaining item to one list.

See Radlinski, Kurup and Joachims, "How Does Clickthrough Data Reflect Retrieval Quality?" (2008).
A position on which the arms agree belongs to neither, because its hits would only add noise.
"""

from collections import deque
from collections.abc import Mapping, Sequence

from numpy.random import Generator

from armlane.data.impressions import INTERLEAVED_ARM


def draft_teams(rankings: Mapping[str, Sequence[int]], rng: Generator) -> dict[int, str]:
    """Return the source of each item of both `rankings`, in the order of the interleaved list.

    `rankings` has the item indices of two arms, best first. A source is the arm that picked the
    item, or `INTERLEAVED_ARM` if the arms agreed or only one had items left. Each position is
    equally likely to belong to either arm, so the list can be cut at any length.
    """
    queues = {arm: deque(ranking) for arm, ranking in rankings.items()}
    sources: dict[int, str] = {}
    while picks := _find_next_picks(queues, sources):
        if len(set(picks.values())) == 1:
            sources[picks.popitem()[1]] = INTERLEAVED_ARM
            continue
        turn_order = list(picks) if rng.random() < 0.5 else reversed(picks)
        sources |= {picks[arm]: arm for arm in turn_order}
    return sources


def _find_next_picks(
    queues: Mapping[str, deque[int]], drafted: Mapping[int, str]
) -> dict[str, int]:
    """Drop drafted items from the head of each queue, and return the heads that remain."""
    for queue in queues.values():
        while queue and queue[0] in drafted:
            queue.popleft()
    return {arm: queue[0] for arm, queue in queues.items() if queue}
