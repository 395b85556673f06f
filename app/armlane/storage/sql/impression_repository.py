"""Queries on the logged impressions. `MetricRepository` writes them as it counts them."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import orjson
import sqlalchemy as sa

from armlane.data.events import HIT_GRADE
from armlane.data.impressions import (
    MAX_IMPRESSION_RANK,
    Impression,
    ShownItems,
    expand_source_runs,
    make_impression_id_prefix,
)
from armlane.data.merchandising import PINNED_SOURCE
from armlane.ranking.item_bandit import CandidateCounts, get_position_weight
from armlane.storage.sql import schema
from armlane.storage.sql.database import Database
from armlane.storage.sql.epoch_repository import EpochRepository
from armlane.storage.sql.impression_rows import decode_impression, select_impressions

COUNTED_CANDIDATE_POSITIONS = 30
"""Similar items below this many positions do not count as shown."""

_POSITION_WEIGHTS = [get_position_weight(index) for index in range(COUNTED_CANDIDATE_POSITIONS)]
_OBSERVATION_DTYPE = np.dtype(
    [("anchor", np.int32), ("candidate", np.int32), ("weight", np.float32), ("clicks", np.float32)]
)

_feedback = schema.feedback.c
_impressions = schema.impressions.c
_SELECT_IMPRESSIONS = sa.select(schema.impressions).order_by(_impressions.id)
_IS_SIMILAR = _impressions.anchor_item_id.is_not(None)

type _Observation = tuple[str, str, float, int]
"""Anchor id, candidate id, position weight and clicks. A plain tuple, as there are millions."""


class ImpressionOutcome(NamedTuple):
    impression: Impression
    probability: float
    """With which its user was assigned to its arm."""
    is_hit: bool


class ImpressionRepository:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._epochs = EpochRepository(database)

    def find_impressions(self, impression_ids: Sequence[str]) -> list[Impression]:
        """Return those of the impressions that exist."""
        with self._database.connect() as connection:
            return select_impressions(connection, impression_ids)

    def stream_impressions(self, since: float) -> Generator[list[Impression]]:
        """Yield the impressions served from Unix time `since` on, in chunks, oldest first."""
        for rows in self._database.stream(_SELECT_IMPRESSIONS.where(_is_served_since(since))):
            yield [decode_impression(row) for row in rows]

    def stream_shown_items(self, since: float) -> Iterator[list[ShownItems]]:
        """Yield the top items of the impressions served from Unix time `since` on, in chunks.

        Lists of similar items are omitted: ignoring one says little about the user's preferences.
        """
        query = sa.select(_impressions.user_id, _impressions.item_ids, _impressions.source_runs)
        for rows in self._database.stream(query.where(_is_served_since(since), ~_IS_SIMILAR)):
            distinct_rows = dict.fromkeys(map(tuple, rows))
            yield [
                ShownItems(user_id, _decode_top_items(item_ids_json, source_runs_json))
                for user_id, item_ids_json, source_runs_json in distinct_rows
            ]

    def stream_candidate_counts(
        self,
        item_indices: Mapping[str, int],
        *,
        start_time: float,
        end_time: float,
        after_sequence: int,
        through_sequence: int,
    ) -> Iterator[CandidateCounts]:
        """Yield the similar items shown in the range of time, then those hit in that of the log.

        Items that are not in `item_indices` are omitted.
        """
        for observations in self._stream_shown_candidates(start_time, end_time):
            yield _create_candidate_counts(observations, item_indices)
        for observations in self._stream_hit_candidates(
            start_time, after_sequence, through_sequence
        ):
            yield _create_candidate_counts(observations, item_indices)

    def stream_outcomes(
        self, placement: str | None = None, *, user_id: str | None = None
    ) -> Iterator[ImpressionOutcome]:
        """Yield the impressions, oldest first. `placement` and `user_id` restrict them."""
        query = _SELECT_IMPRESSIONS
        if placement is not None:
            query = query.where(_impressions.placement == placement)
        if user_id is not None:
            query = query.where(_impressions.user_id == user_id)
        get_epoch = lru_cache(self._epochs.get_epoch)
        for rows in self._database.stream(query):
            for row in rows:
                impression = decode_impression(row)
                plan = get_epoch(impression.epoch).plans[impression.placement]
                segment = plan.allocation.get_segment(impression.context)
                probability = plan.get_probabilities(segment)[impression.arm]
                yield ImpressionOutcome(impression, probability, row.is_hit)

    def _stream_shown_candidates(
        self, start_time: float, end_time: float
    ) -> Iterator[list[_Observation]]:
        query = sa.select(
            _impressions.anchor_item_id, _impressions.item_ids, _impressions.source_runs
        ).where(_IS_SIMILAR, _is_served_since(start_time), ~_is_served_since(end_time))
        for rows in self._database.stream(query):
            yield [
                (anchor_id, candidate_id, weight, 0)
                for anchor_id, ids_json, source_runs_json in rows
                for candidate_id, weight in _drop_pinned(
                    list(zip(orjson.loads(ids_json), _POSITION_WEIGHTS, strict=False)),
                    source_runs_json,
                )
            ]

    def _stream_hit_candidates(
        self, start_time: float, after_sequence: int, through_sequence: int
    ) -> Iterator[list[_Observation]]:
        """Each user counts once for an anchor and a candidate."""
        # A merge moves events to the end of the log. Those of earlier impressions were counted.
        is_uncounted = ~_feedback.is_credited | _is_served_since(start_time)
        query = (
            sa.select(_impressions.anchor_item_id, _feedback.item_id, _feedback.user_id)
            .join_from(
                schema.feedback, schema.impressions, _feedback.impression_id == _impressions.id
            )
            .where(_feedback.log_sequence.between(after_sequence + 1, through_sequence))
            .where(_IS_SIMILAR, _feedback.grade >= HIT_GRADE, is_uncounted)
            .distinct()
        )
        for rows in self._database.stream(query):
            yield [(row.anchor_item_id, row.item_id, 0.0, 1) for row in rows]


def _is_served_since(timestamp: float) -> sa.ColumnElement[bool]:
    return _impressions.id >= make_impression_id_prefix(timestamp)


def _decode_top_items(item_ids_json: str, source_runs_json: str) -> list[str]:
    return _drop_pinned(orjson.loads(item_ids_json)[:MAX_IMPRESSION_RANK], source_runs_json)


def _drop_pinned[Position](positions: list[Position], source_runs_json: str) -> list[Position]:
    """No arm chose a pinned item, so ignoring it is not a miss."""
    if PINNED_SOURCE not in source_runs_json:  # the common case, which needs no decoding
        return positions
    sources = expand_source_runs(orjson.loads(source_runs_json))
    pairs = zip(positions, sources, strict=False)
    return [position for position, source in pairs if source != PINNED_SOURCE]


def _create_candidate_counts(
    observations: Iterable[_Observation], item_indices: Mapping[str, int]
) -> CandidateCounts:
    encoded_observations = [
        (item_indices[anchor_id], item_indices[candidate_id], weight, clicks)
        for anchor_id, candidate_id, weight, clicks in observations
        if anchor_id in item_indices and candidate_id in item_indices
    ]
    columns = np.array(encoded_observations, _OBSERVATION_DTYPE)
    return CandidateCounts(
        anchor_items=columns["anchor"],
        candidate_items=columns["candidate"],
        weighted_impressions=columns["weight"],
        clicks=columns["clicks"],
    )
