"""Merges the finished lists of two arms into one, under the rules that both of them obey."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

from numpy.random import Generator

from armlane.data.merchandising import PINNED_SOURCE
from armlane.ranking.arrangement import Arrangement, ListArranger
from armlane.ranking.team_draft import draft_teams
from armlane.retrieval.ranked_batch import RankedList, encode_sources, score_by_rank
from armlane.schemas import Reason


def interleave_lists(
    lists_by_arm: Mapping[str, RankedList],
    arrangement: Arrangement,
    list_length: int,
    rng: Generator,
) -> RankedList:
    """Draft the unpinned items, and apply the caps and pins again. The boosts are in the order."""
    lists = lists_by_arm.values()
    pinned_items = {item for ranked in lists for item in _find_pinned_items(ranked)}
    rankings = {
        arm: [item for item in ranked.item_indices if item not in pinned_items]
        for arm, ranked in lists_by_arm.items()
    }
    sources_by_item = draft_teams(rankings, rng)
    draft = RankedList(
        item_indices=list(sources_by_item),
        scores=score_by_rank(len(sources_by_item)),
        source_runs=encode_sources(sources_by_item.values()),
        is_fallback=False,
    )
    pins = [pin for pin in arrangement.pins if pin.item_index in pinned_items]
    arranger = ListArranger(replace(arrangement, boosts=()), list_length, pins)
    arranger.consume_ranking(draft, is_exhausted=True)
    merged = arranger.build_list(fallback_sources=())
    return merged._replace(
        is_fallback=any(ranked.is_fallback for ranked in lists),
        reasons=_select_reasons(merged, lists_by_arm),
    )


def _find_pinned_items(ranked: RankedList) -> list[int]:
    positions = zip(ranked.item_indices, ranked.get_sources(), strict=True)
    return [item for item, source in positions if source == PINNED_SOURCE]


def _select_reasons(merged: RankedList, lists_by_arm: Mapping[str, RankedList]) -> list[Reason]:
    """Return each item's reason in the list of the arm that picked it, if the lists have any."""
    reasons_by_arm = {
        arm: dict(zip(ranked.item_indices, ranked.reasons, strict=False))
        for arm, ranked in lists_by_arm.items()
    }
    all_reasons = ChainMap(*reasons_by_arm.values())
    if not all_reasons:
        return []
    positions = zip(merged.item_indices, merged.get_sources(), strict=True)
    return [reasons_by_arm.get(source, all_reasons)[item] for item, source in positions]
