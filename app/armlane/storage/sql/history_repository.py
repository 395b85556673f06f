"""Reads long ranges of counts at a cost that grows with the logarithm of their length."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import sqlalchemy as sa
from pydantic import TypeAdapter

from armlane.lifecycle.count_blocks import CountBlock
from armlane.lifecycle.count_summary import CountSummary
from armlane.lifecycle.epoch_ranges import split_by_age, split_in_half, split_into_blocks
from armlane.stats.counts import ArmCounts
from armlane.storage.sql import schema
from armlane.storage.sql.bulk_insert import insert_rows
from armlane.storage.sql.count_rows import select_counts
from armlane.storage.sql.counters import Counter, lock_counter
from armlane.storage.sql.database import Database

_BLOCK_ADAPTER = TypeAdapter(CountBlock)
_SUMMARY_ADAPTER = TypeAdapter(CountSummary)
_blocks = schema.count_blocks.c


class HistoryRepository:
    """`count_blocks` is a cache: a block that is missing is summed from its halves."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_routing_counts(self, placement: str, epochs: range) -> list[ArmCounts]:
        """Return the counts that allocate traffic: recent epochs, and ever longer older blocks.

        It first stores every missing block, each in a short transaction of its own.
        """
        for part in split_into_blocks(range(1, epochs.stop)):
            if len(part) > 1:
                self._cache_block(placement, part)
        counts = []
        with self._database.begin_snapshot() as connection:
            for part, is_block in _join_single_epochs(split_by_age(epochs)):
                if is_block:
                    counts += _load_block(connection, placement, part).to_routing_counts(part)
                else:
                    counts += select_counts(connection, placement, part[0], part[-1])
        return counts

    def summarise_counts(self, placement: str, epochs: range) -> CountSummary:
        summary = CountSummary()
        with self._database.begin_snapshot() as connection:
            for part, is_block in _join_single_epochs(split_into_blocks(epochs)):
                if is_block:
                    summary += _load_summary(connection, placement, part)
                else:
                    counts = select_counts(connection, placement, part[0], part[-1])
                    summary += CountSummary.from_counts(counts)
        return summary

    def _cache_block(self, placement: str, epochs: range) -> None:
        # A write deletes every block that includes its epoch, so a stored block has both halves.
        with self._database.connect() as connection:
            if connection.scalar(sa.select(sa.exists().where(_match_block(placement, epochs)))):
                return
        for half in split_in_half(epochs):
            self._cache_block(placement, half)
        with self._database.begin_write() as connection:
            # Otherwise a concurrent write would leave the block stale.
            lock_counter(connection, Counter.CREDITED_SEQUENCE)
            block = _load_block(connection, placement, epochs)
            record = _BLOCK_ADAPTER.dump_json(block).decode()
            summary = _SUMMARY_ADAPTER.dump_json(block.to_summary(epochs)).decode()
            row = (placement, epochs[-1], epochs[0], summary, record)
            insert_rows(connection, schema.count_blocks, [row])


def _join_single_epochs(parts: Iterable[range]) -> Iterator[tuple[range, bool]]:
    """Yield each block and each run of single epochs, with whether it is a block."""
    for is_block, group in groupby(parts, key=lambda part: len(part) > 1):
        run = list(group)
        for epochs in run if is_block else [range(run[0].start, run[-1].stop)]:
            yield epochs, is_block


def _load_summary(connection: sa.Connection, placement: str, epochs: range) -> CountSummary:
    query = sa.select(_blocks.summary).where(_match_block(placement, epochs))
    if summary := connection.scalar(query):
        return _SUMMARY_ADAPTER.validate_json(summary)
    if halves := split_in_half(epochs):
        older_half, newer_half = (_load_summary(connection, placement, half) for half in halves)
        return older_half + newer_half
    return CountSummary.from_counts(select_counts(connection, placement, epochs[0], epochs[-1]))


def _load_block(connection: sa.Connection, placement: str, epochs: range) -> CountBlock:
    if record := connection.scalar(
        sa.select(_blocks.record).where(_match_block(placement, epochs))
    ):
        return _BLOCK_ADAPTER.validate_json(record)
    if halves := split_in_half(epochs):
        older_half, newer_half = (_load_block(connection, placement, half) for half in halves)
        return older_half + newer_half
    return CountBlock.from_counts(select_counts(connection, placement, epochs[0], epochs[-1]))


def _match_block(placement: str, epochs: range) -> sa.ColumnElement[bool]:
    return sa.and_(
        _blocks.placement == placement,
        _blocks.last_epoch == epochs[-1],
        _blocks.first_epoch == epochs[0],
    )
