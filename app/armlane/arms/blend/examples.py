"""Training examples for the ranker, with the features that each query had at its own time.

A source that has been fitted on a query's target scores it too well, and the ranker would learn
to overrate that source. The log is therefore replayed in folds: the sources are fitted on the
events before a fold, and trends and histories advance event by event within it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from armlane.arms.blend.features import FeatureExtractor
from armlane.arms.blend.ranker import RankerInputs
from armlane.common.array_types import BoolArray, IntArray
from armlane.data.event_columns import EventColumns
from armlane.data.interactions import InteractionMatrix
from armlane.data.query import QueryBatch, QueryFilter
from armlane.data.row_selection import expand_indptr, select_ranges
from armlane.data.sequences import EventSequences
from armlane.data.training_data import TrainingData
from armlane.data.trends import TrendTracker

MAX_EVENT_COUNT = 1_000_000
"""Only the latest events are replayed, which bounds the cost of fitting the sources again."""
FOLD_COUNT = 4
FOLD_FRACTION = 0.09
MAX_FOLD_EVENT_COUNT = 30_000
MAX_QUERIES_PER_FOLD = 3500
EVENTS_PER_BATCH = 8
"""Queries this close together share the trends from before the first, so they are one batch."""
MIN_REPEAT_FRACTION = 0.05
"""With this fraction of repeated hits, the ranker also learns from queries that allow repeats."""


class ExampleBatch(NamedTuple):
    inputs: RankerInputs
    is_target: BoolArray
    """Shape (queries, candidates)."""

    def select_queries(self, query_indices: IntArray) -> Self:
        return type(self)(
            inputs=self.inputs.select_queries(query_indices),
            is_target=self.is_target[query_indices],
        )


@dataclass(frozen=True)
class EventLog:
    """The events in time order, divided into queries: one user's events at one timestamp.

    Events without a time come first, in random order, and each is a query of its own.
    """

    events: EventColumns
    query_starts: IntArray
    """The index of each query's first event, followed by the number of events."""
    is_first_positive: BoolArray
    """Whether each event is its user's first positive one on its item, which trends count."""

    @classmethod
    def from_sequences(cls, sequences: EventSequences, rng: Generator) -> Self:
        events = sequences.keep_latest_events(MAX_EVENT_COUNT).to_event_columns()
        random_times = -rng.random(len(events.timestamps))
        times = np.where(events.timestamps > 0, events.timestamps, random_times)
        order = times.argsort(kind="stable")
        events = events.take(order)
        starts_query = np.diff(times[order], prepend=-np.inf) != 0
        starts_query |= np.diff(events.user_indices, prepend=-1) != 0

        positives = np.flatnonzero(events.is_positive)
        pair_keys = (events.user_indices.astype(np.int64) << 32) + events.item_indices
        is_first_positive = np.zeros(len(order), bool)
        is_first_positive[positives[np.unique(pair_keys[positives], return_index=True)[1]]] = True
        return cls(events, np.append(np.flatnonzero(starts_query), len(order)), is_first_positive)

    @cached_property
    def is_positive(self) -> BoolArray:
        return self.events.is_positive

    @property
    def has_repeats(self) -> bool:
        positive_count = np.count_nonzero(self.is_positive)
        repeat_count = positive_count - np.count_nonzero(self.is_first_positive)
        return bool(repeat_count > MIN_REPEAT_FRACTION * positive_count)

    def replay_trends(self, trends: TrendTracker, start: int, end: int) -> None:
        """Add the events from index `start` up to `end`. Those without a time have no order."""
        timestamps = self.events.timestamps[start:end]
        is_counted = self.is_first_positive[start:end] & (timestamps > 0)
        if is_counted.any():
            trends.add_events(
                self.events.item_indices[start:end][is_counted], timestamps[is_counted]
            )

    def find_targets(self, query_indices: IntArray, item_indices: IntArray) -> BoolArray:
        """Return which candidates, of shape (queries, candidates), their query's user chose."""
        is_target = np.zeros(item_indices.shape, bool)
        for row, query_index in enumerate(query_indices):
            events = slice(*self.query_starts[query_index : query_index + 2])
            chosen_items = self.events.item_indices[events][self.is_positive[events]]
            is_target[row] = (item_indices[row, :, np.newaxis] == chosen_items).any(axis=1)
        return is_target

    def get_folds(self) -> list[range]:
        """Return ranges of queries that cover the end of the log."""
        event_count = len(self.is_first_positive)
        fold_size = min(FOLD_FRACTION * event_count, MAX_FOLD_EVENT_COUNT)
        boundaries = event_count - fold_size * np.arange(FOLD_COUNT, -1, -1)
        first_queries = self.query_starts.searchsorted(boundaries).tolist()
        return [range(start, end) for start, end in pairwise(first_queries) if 0 < start < end]


def generate_examples(
    log: EventLog,
    data: TrainingData,
    fit_extractor: Callable[[TrainingData], FeatureExtractor],
    rng: Generator,
) -> Iterator[ExampleBatch]:
    """Yield the sampled queries that have a target among their candidates.

    `data` gives only the shape and the item details. Its hidden items were visible at the time.
    """
    for fold in log.get_folds():
        earlier_events = log.events.take(np.arange(log.query_starts[fold.start]))
        earlier_data = TrainingData.from_events(earlier_events, data.user_count, data.item_count)
        earlier_data = replace(earlier_data, item_details=data.item_details)
        extractor = fit_extractor(earlier_data)
        query_indices = _sample_queries(log, fold, rng)
        queries = _build_queries(log.events, log.query_starts[query_indices], earlier_data)
        if log.has_repeats:
            queries = _allow_repeats_at_random(queries, rng)

        replayed_count = log.query_starts[fold.start]
        batch_keys = log.query_starts[query_indices] // EVENTS_PER_BATCH
        for rows in np.split(np.arange(len(queries)), np.flatnonzero(np.diff(batch_keys)) + 1):
            batch_start = log.query_starts[query_indices[rows[0]]]
            log.replay_trends(queries.items.trends, replayed_count, batch_start)
            replayed_count = batch_start
            features = extractor.extract(queries.select_queries(rows), rng)
            is_target = log.find_targets(query_indices[rows], features.item_indices)
            batch = ExampleBatch(features.inputs, is_target)
            yield batch.select_queries(np.flatnonzero(is_target.any(axis=1)))


def concatenate_examples(batches: Sequence[ExampleBatch]) -> ExampleBatch:
    """Return one batch of all examples, padded to the same number of candidates."""
    row_ends = np.cumsum([len(batch.is_target) for batch in batches])
    shape = (row_ends[-1], max(batch.is_target.shape[1] for batch in batches))
    candidate_features = np.zeros((len(batches[0].inputs.candidate_features), *shape), np.float32)
    is_candidate = np.zeros(shape, bool)
    is_target = np.zeros(shape, bool)
    for row_end, batch in zip(row_ends, batches, strict=True):
        row_count, width = batch.is_target.shape
        rows = slice(row_end - row_count, row_end)
        candidate_features[:, rows, :width] = batch.inputs.candidate_features
        is_candidate[rows, :width] = batch.inputs.is_candidate
        is_target[rows, :width] = batch.is_target
    query_features = np.concatenate([batch.inputs.query_features for batch in batches])
    inputs = RankerInputs(candidate_features, query_features, is_candidate)
    return ExampleBatch(inputs, is_target)


def _sample_queries(log: EventLog, fold: range, rng: Generator) -> IntArray:
    """Return about MAX_QUERIES_PER_FOLD queries in ascending order, drawn in whole batches."""
    query_indices = np.array(fold)
    batch_keys = log.query_starts[query_indices] // EVENTS_PER_BATCH
    _, batch_indices = np.unique(batch_keys, return_inverse=True)
    draws = rng.random(len(fold))[batch_indices]
    return query_indices[draws * len(fold) < MAX_QUERIES_PER_FOLD]


def _allow_repeats_at_random(queries: QueryBatch, rng: Generator) -> QueryBatch:
    repeat_filter = QueryFilter(np.ones(queries.interactions.item_count, bool), allows_repeats=True)
    selected_queries = np.flatnonzero(rng.random(len(queries)) < 0.5).tolist()
    return replace(queries, filters=dict.fromkeys(selected_queries, repeat_filter))


def _build_queries(events: EventColumns, starts: IntArray, data: TrainingData) -> QueryBatch:
    """Return a query for the user of each of the events `starts`, with their earlier events."""
    event_count = len(events.user_indices)
    events_by_user = events.user_indices.argsort(kind="stable")
    sorted_keys = (
        events.user_indices[events_by_user].astype(np.int64) * event_count + events_by_user
    )
    user_keys = events.user_indices[starts].astype(np.int64) * event_count
    selection = select_ranges(
        sorted_keys.searchsorted(user_keys).astype(np.int32),
        sorted_keys.searchsorted(user_keys + starts).astype(np.int32),
    )
    histories = events.take(events_by_user[selection.entry_indices])
    histories = histories._replace(user_indices=expand_indptr(selection.indptr))
    sequences = EventSequences.empty().add_events(histories, len(starts))
    return QueryBatch(
        interactions=InteractionMatrix.from_events(histories, len(starts), data.item_count),
        user_indices=events.user_indices[starts],
        load_sequences=sequences.select_users,
        items=data.item_features,
    )
