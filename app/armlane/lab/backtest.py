"""The backtest: a real log replayed in time order, with a list requested before sampled events."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import IntArray
from armlane.data.event_batch import EventBatch
from armlane.data.event_columns import EventColumns
from armlane.data.events import HIT_GRADE, EventType, Interaction
from armlane.errors import InputError

HISTORY_FRACTION = 0.8
EPOCH_COUNT = 10
LIST_LENGTH = 10


class BacktestBackend(Protocol):
    """A recommendation service. It learns only from the events that it is sent."""

    def load_history(self, clicks: Sequence[Interaction]) -> None: ...

    def send_events(self, clicks: Sequence[Interaction]) -> None: ...

    def retrain(self) -> None: ...

    def recommend(self, user_id: str, list_length: int) -> Mapping[str, Sequence[str]]:
        """Return the item ids of a list, by the name of each recommender under test."""


class QueryResult(NamedTuple):
    """One recommender's list for one user at one timestamp."""

    recommender: str
    epoch: int
    user_id: str
    target_count: int
    hit_positions: list[int]
    """Counted from 0."""


@dataclass(frozen=True)
class BacktestLog:
    """Each user's first event on each item, as a click, sorted by time and then by user."""

    user_ids: list[str]
    item_ids: list[str]
    events: EventColumns

    @classmethod
    def from_batch(cls, batch: EventBatch) -> Self:
        """Dismissals and refunds are dropped. Every other event counts, whatever its rating."""
        events = batch.events
        events = events.take(~np.isin(events.event_types, [EventType.DISMISS, EventType.REFUND]))
        if untimed_count := np.count_nonzero(events.timestamps == 0):
            raise InputError(
                f"{untimed_count:,} of {len(events.timestamps):,} events have no time; a backtest "
                "needs one in every row. Name the column with --time-column, or use `evaluate`"
            )
        events = events.take(
            np.lexsort((events.item_indices, events.user_indices, events.timestamps))
        )
        pair_keys = (events.user_indices.astype(np.int64) << 32) + events.item_indices
        first_events = np.sort(np.unique(pair_keys, return_index=True)[1])
        return cls(batch.user_ids, batch.item_ids, events.take(first_events))

    def get_epoch_starts(self) -> list[int]:
        """Return the index of each epoch's first event, and then the number of events.

        No timestamp is split between two epochs, because its events are each other's future.
        """
        timestamps = self.events.timestamps
        fractions = np.linspace(HISTORY_FRACTION, 1, EPOCH_COUNT, endpoint=False)
        starts = timestamps.searchsorted(timestamps[(fractions * len(timestamps)).astype(int)])
        if starts[0] == 0:
            raise InputError(
                f"{HISTORY_FRACTION:.0%} or more of the events have the earliest timestamp; "
                "expected times that spread over the log"
            )
        return [*starts.tolist(), len(timestamps)]

    def get_queries(self, start: int, end: int) -> IntArray:
        """Return the first and the end index of each query in this range, of shape (queries, 2)."""
        is_new_time = np.diff(self.events.timestamps[start:end], prepend=-np.inf) != 0
        is_new_user = np.diff(self.events.user_indices[start:end], prepend=-1) != 0
        boundaries = np.append(start + np.flatnonzero(is_new_time | is_new_user), end)
        return np.column_stack((boundaries[:-1], boundaries[1:]))

    def get_clicks(self, start: int, end: int) -> list[Interaction]:
        rows = zip(
            self.events.user_indices[start:end].tolist(),
            self.events.item_indices[start:end].tolist(),
            self.events.timestamps[start:end].tolist(),
            strict=True,
        )
        return [
            Interaction(self.user_ids[user], self.item_ids[item], "click", HIT_GRADE, False, time)
            for user, item, time in rows
        ]


def run_backtest(
    log: BacktestLog,
    backend: BacktestBackend,
    max_queries_per_epoch: int,
    rng: Generator,
    report_progress: Callable[[float], None],
) -> Iterator[QueryResult]:
    """Before each query, `backend` gets every strictly earlier event, and no other.

    `report_progress` is called with the fraction of the run that is complete.
    """
    epoch_starts = log.get_epoch_starts()
    backend.load_history(log.get_clicks(0, epoch_starts[0]))
    timestamps = log.events.timestamps
    for epoch, (start, end) in enumerate(pairwise(epoch_starts), 1):
        backend.retrain()
        queries = log.get_queries(start, end)
        sample = np.sort(rng.permutation(len(queries))[:max_queries_per_epoch])
        sent_count = start
        for query_number, (query_start, query_end) in enumerate(queries[sample].tolist(), 1):
            earlier_count = int(timestamps.searchsorted(timestamps[query_start]))
            backend.send_events(log.get_clicks(sent_count, earlier_count))
            sent_count = earlier_count
            yield from _run_query(backend, log.get_clicks(query_start, query_end), epoch)
            report_progress((epoch - 1 + query_number / len(sample)) / EPOCH_COUNT)
        backend.send_events(log.get_clicks(sent_count, end))


def _run_query(
    backend: BacktestBackend, targets: Sequence[Interaction], epoch: int
) -> Iterator[QueryResult]:
    user_id = targets[0].user_id
    target_ids = {target.item_id for target in targets}
    for recommender, item_ids in backend.recommend(user_id, LIST_LENGTH).items():
        hit_positions = [index for index, item_id in enumerate(item_ids) if item_id in target_ids]
        yield QueryResult(recommender, epoch, user_id, len(target_ids), hit_positions)
