"""Runs the pipeline as deep as the boosts, caps and pins of each query require."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from armlane.data.query import QueryBatch
from armlane.ranking.arrangement import Arrangement, ListArranger
from armlane.ranking.pipeline import QueryGroup, RankingPipeline
from armlane.retrieval.filters import ItemFilter
from armlane.retrieval.ranked_batch import RankedList


def rank_and_arrange(
    pipeline: RankingPipeline,
    queries: QueryBatch,
    groups: Sequence[QueryGroup],
    list_lengths: Sequence[int],
    arrangements: Mapping[int, Arrangement],
) -> list[RankedList]:
    """Return a list for each query. A query that has an arrangement must also have a filter."""
    if not arrangements:
        return list(pipeline.rank(queries, groups, list_lengths))

    arrangers = _create_arrangers(queries, list_lengths, arrangements)
    depths = [arrangers[i].depth if i in arrangers else n for i, n in enumerate(list_lengths)]
    lists = list(pipeline.rank(queries, groups, depths))
    group_by_query = [group for group in groups for _ in range(group.query_count)]
    pending = [index for index in arrangers if not arrangers[index].consume_ranking(lists[index])]
    while pending:
        filters = {
            row: arrangers[index].restrict_filter(queries.filters[index])
            for row, index in enumerate(pending)
        }
        # Without the new-item rule, which gives each list one chance.
        rankings = replace(pipeline, rules=()).rank(
            queries=replace(queries.select_queries(np.array(pending)), filters=filters),
            groups=_merge_groups([group_by_query[index] for index in pending]),
            list_lengths=[arrangers[index].depth for index in pending],
        )
        pending = [
            index
            for index, ranking in zip(pending, rankings, strict=True)
            if not arrangers[index].consume_ranking(ranking)
        ]

    for index, arranger in arrangers.items():
        lists[index] = arranger.build_list(pipeline.get_fallback_names(group_by_query[index]))
    return lists


def _create_arrangers(
    queries: QueryBatch, list_lengths: Sequence[int], arrangements: Mapping[int, Arrangement]
) -> dict[int, ListArranger]:
    has_pins = any(arrangement.pins for arrangement in arrangements.values())
    item_filter = ItemFilter.from_queries(queries) if has_pins else None
    return {
        index: ListArranger(
            arrangement=arrangement,
            list_length=list_lengths[index],
            eligible_pins=[
                pin
                for pin in arrangement.pins
                if item_filter and item_filter.is_eligible(index, pin.item_index)
            ],
        )
        for index, arrangement in arrangements.items()
    }


def _merge_groups(group_by_query: Sequence[QueryGroup]) -> list[QueryGroup]:
    # By identity, because comparing two groups would compare their models' arrays.
    runs = [list(run) for _, run in groupby(group_by_query, key=id)]
    return [run[0]._replace(query_count=len(run)) for run in runs]
