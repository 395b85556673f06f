"""Reads, merges and erases users."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from armlane.common.clock import Clock
from armlane.data.events import Event
from armlane.data.impressions import Impression
from armlane.errors import UnavailableError
from armlane.lifecycle.counting import Exposure
from armlane.serving.state_sync import StateSynchroniser
from armlane.storage.container import StorageContainer
from armlane.storage.redis.messages import AggregateMetricsRequest
from armlane.storage.rejected_rows import delete_rejected_rows
from armlane.storage.sql.exposure_merger import ExposureKey
from armlane.storage.sql.impression_repository import ImpressionOutcome
from armlane.storage.sql.user_erasure import RowCounts
from armlane.storage.sql.user_merge import Merge
from armlane.storage.sql.user_repository import UserIdentity


class UserRecords(NamedTuple):
    """Everything that is stored about a user."""

    identity: UserIdentity
    events: list[Event]
    imported_events: list[Event]
    outcomes: list[ImpressionOutcome]
    exposures: dict[ExposureKey, Exposure]


class UserService:
    def __init__(
        self,
        synchroniser: StateSynchroniser,
        storage: StorageContainer,
        data_directory: Path,
        clock: Clock,
    ) -> None:
        self._synchroniser = synchroniser
        self._storage = storage
        self._data_directory = data_directory
        self._clock = clock

    async def get_records(self, user_id: str) -> UserRecords:
        await self._drain_impression_queue()
        return await asyncio.to_thread(self._load_records, user_id)

    async def merge_visitor(
        self, visitor_id: str, user_id: str, *, allows_account: bool = False
    ) -> RowCounts:
        """It needs neither Redis nor a worker, so that a login never waits for them."""
        visitor_impressions = await self._get_open_impressions(visitor_id)
        user_impressions = await self._get_open_impressions(user_id)
        merge = Merge(
            visitor_id=visitor_id,
            user_id=user_id,
            allows_account=allows_account,
            open_impressions=[*visitor_impressions, *user_impressions],
        )
        counts = await asyncio.to_thread(self._storage.users.merge_visitor, merge)
        await self._copy_impressions(visitor_impressions, user_id, user_impressions)
        await self._publish_log()
        return counts

    async def erase_user(self, user_id: str) -> RowCounts:
        """Erase the user, and the ids that were merged into them."""
        await self._drain_impression_queue()
        identity = await asyncio.to_thread(self._storage.users.get_identity, user_id)
        user_ids = [*identity.alias_ids, user_id]
        # SQL comes last: it holds the aliases, which a retry after a failure needs.
        await asyncio.to_thread(delete_rejected_rows, self._data_directory, user_ids)
        for erased_id in user_ids:
            await self._storage.impression_queue.delete_open_impressions(erased_id)
        counts = await asyncio.to_thread(self._storage.users.erase_users, user_ids, self._clock())
        await self._publish_log()
        return counts

    def _load_records(self, user_id: str) -> UserRecords:
        storage = self._storage
        return UserRecords(
            identity=storage.users.get_identity(user_id),
            events=list(storage.events.stream_events(user_id)),
            imported_events=list(storage.imports.stream_events(user_id)),
            outcomes=list(storage.impressions.stream_outcomes(user_id=user_id)),
            exposures=storage.users.list_exposures(user_id),
        )

    async def _drain_impression_queue(self) -> None:
        await self._storage.jobs.submit(AggregateMetricsRequest())

    async def _get_open_impressions(self, user_id: str) -> list[Impression]:
        try:
            return await self._storage.impression_queue.get_open_impressions(user_id)
        except UnavailableError:
            return []

    async def _copy_impressions(
        self, impressions: Sequence[Impression], user_id: str, existing: Sequence[Impression]
    ) -> None:
        """Open `impressions`, which are newest first, for `user_id` too."""
        existing_ids = {impression.id for impression in existing}
        copies = [
            impression._replace(user_id=user_id)
            for impression in reversed(impressions)
            if impression.id not in existing_ids
        ]
        # A Redis that comes back empty is refilled from SQL, where they already have this user.
        with suppress(UnavailableError):
            await self._storage.impression_queue.reopen(copies)

    async def _publish_log(self) -> None:
        log_sequence = await asyncio.to_thread(self._storage.events.get_latest_sequence)
        await self._synchroniser.publish_log_sequence(log_sequence)
