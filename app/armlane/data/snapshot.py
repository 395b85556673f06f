"""The history and the catalogue at one sequence number of the change log."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import inf
from typing import Self

import numpy as np

from armlane.common.array_types import IntArray
from armlane.data.assignment_ids import AssignmentIds
from armlane.data.catalogue import CatalogueArrays, ItemRecord
from armlane.data.event_batch import EventBatch
from armlane.data.event_columns import EventColumns
from armlane.data.events import AssignmentId, Interaction
from armlane.data.exploration import ExplorationState
from armlane.data.id_index import IdIndex, UserIndex, hash_ids
from armlane.data.impressions import ShownItems
from armlane.data.interactions import MAX_ITEMS_PER_USER, InteractionMatrix, Signal
from armlane.data.sequences import EventSequences
from armlane.data.training_data import TrainingData
from armlane.data.trends import TrendCounts


@dataclass(frozen=True)
class Snapshot:
    """User and item indices are stable across snapshots, so earlier models stay usable."""

    interactions: InteractionMatrix
    sequences: EventSequences
    users: UserIndex
    item_ids: list[str]
    catalogue: CatalogueArrays
    exploration: ExplorationState
    assignment_ids: AssignmentIds
    trends: TrendCounts
    """Like `history_lengths`, it is precomputed so that an API process loads quickly."""
    history_lengths: IntArray
    """Each user's number of items with feedback, followed by a 0 for user index -1."""

    @classmethod
    def empty(cls) -> Self:
        return cls._from_parts(
            interactions=InteractionMatrix.empty(),
            sequences=EventSequences.empty(),
            users=UserIndex.empty(),
            item_ids=[],
            catalogue=CatalogueArrays.empty(),
            exploration=ExplorationState.empty(),
            assignment_ids=AssignmentIds.empty(),
        )

    def to_training_data(self, now: float) -> TrainingData:
        availability = self.catalogue.availability.cover_items(len(self.item_ids))
        return TrainingData(
            interactions=self.interactions,
            sequences=self.sequences,
            item_details=self.catalogue.details,
            hidden_mask=availability.get_hidden_mask(now),
        )

    def drop_feedback(self, user_ids: Sequence[str]) -> Self:
        """Drop these users' events, so that they can be read again. Their impressions stay."""
        stored = self.interactions
        dropped_users = self.users.find_users(hash_ids(user_ids))
        is_dropped = np.isin(stored.user_indices, dropped_users)
        is_impression = is_dropped & stored.was_served
        interactions = stored.filter_entries(~is_dropped).add_impressions(
            stored.user_indices[is_impression], stored.item_indices[is_impression]
        )
        return self._from_parts(
            interactions=interactions,
            sequences=_drop_sequences(self.sequences, dropped_users),
            users=self.users,
            item_ids=self.item_ids,
            catalogue=self.catalogue,
            exploration=self.exploration,
            assignment_ids=self.assignment_ids,
        )

    def hide_orphaned_items(self) -> Self:
        """Hide each undescribed item while no event names it, as after an undone import."""
        entries = self.interactions.entries
        is_orphaned = np.ones(len(self.item_ids), bool)
        is_orphaned[entries.item_indices[entries.signals != Signal.IGNORED.value]] = False
        availability = self.catalogue.availability.apply_edits({}, len(self.item_ids))
        expires_at = np.where(is_orphaned, 0, inf)
        availability = availability._replace(
            expires_at=np.where(availability.is_described, availability.expires_at, expires_at)
        )
        return replace(self, catalogue=replace(self.catalogue, availability=availability))

    def extend(
        self,
        interaction_chunks: Iterable[Sequence[Interaction]] = (),
        item_records: Sequence[ItemRecord] = (),
        erased_user_hashes: Sequence[int] = (),
        impression_chunks: Iterable[Sequence[ShownItems]] = (),
        event_batches: Iterable[EventBatch] = (),
        assignment_ids: Sequence[AssignmentId] = (),
    ) -> Self:
        """Return the next snapshot. An erased user keeps only what this call adds.

        An impression trains as a miss only if this call also adds an event of its user. Otherwise
        nothing shows that anybody looked at it, as with a crawler or an unopened e-mail.
        """
        items = IdIndex(self.item_ids)
        edits = {items[record.item_id]: record for record in item_records}
        catalogue = self.catalogue.apply_edits(edits, len(items))

        active_users = IdIndex()
        encoded_chunks = [batch.encode(active_users, items) for batch in event_batches]
        encoded_chunks += [
            EventColumns.from_interactions(chunk, active_users, items)
            for chunk in interaction_chunks
        ]
        events = EventColumns.concatenate(encoded_chunks)
        shown_users, shown_items = _encode_impressions(impression_chunks, active_users, items)

        erased_hashes = np.array(erased_user_hashes, np.uint64)
        interactions = self.interactions
        sequences = self.sequences
        if erased_user_hashes:
            erased_users = self.users.find_users(erased_hashes)
            is_erased = np.isin(interactions.user_indices, erased_users)
            interactions = interactions.filter_entries(~is_erased)
            sequences = _drop_sequences(sequences, erased_users)

        active_hashes = hash_ids(active_users.ids)
        users = self.users.update(erased_hashes, active_hashes)
        snapshot_user_indices = users.find_users(active_hashes)
        events = events._replace(user_indices=snapshot_user_indices[events.user_indices])
        interactions = interactions.add_events(events, len(users), len(items))
        if (is_seen := shown_users >= 0).any():
            interactions = interactions.add_impressions(
                snapshot_user_indices[shown_users[is_seen]], shown_items[is_seen]
            )
        interactions = interactions.limit_row_lengths(MAX_ITEMS_PER_USER)
        exploration = self.exploration.update(
            described_items=np.array(list(edits), np.int32),
            shown_items=shown_items,
            hit_counts=interactions.count_hits_by_item(),
        )
        return self._from_parts(
            interactions=interactions,
            sequences=sequences.add_events(events, len(users)),
            users=users,
            item_ids=items.ids,
            catalogue=catalogue,
            exploration=exploration,
            assignment_ids=self.assignment_ids.update(erased_user_hashes, assignment_ids),
        )

    @classmethod
    def _from_parts(
        cls,
        interactions: InteractionMatrix,
        sequences: EventSequences,
        users: UserIndex,
        item_ids: list[str],
        catalogue: CatalogueArrays,
        exploration: ExplorationState,
        assignment_ids: AssignmentIds,
    ) -> Self:
        history_lengths = interactions.count_by_user(interactions.has_feedback)
        return cls(
            interactions=interactions,
            sequences=sequences,
            users=users,
            item_ids=item_ids,
            catalogue=catalogue,
            exploration=exploration,
            assignment_ids=assignment_ids,
            trends=TrendCounts.from_interactions(interactions),
            history_lengths=np.append(history_lengths, np.int32(0)),
        )


def _drop_sequences(sequences: EventSequences, user_indices: IntArray) -> EventSequences:
    return sequences.filter_events(~np.isin(sequences.user_indices, user_indices))


def _encode_impressions(
    chunks: Iterable[Sequence[ShownItems]], users: IdIndex, items: IdIndex
) -> tuple[IntArray, IntArray]:
    """Return the user index, or -1, and the item index of each known item that was shown.

    A request can name unknown candidates, which must not become items.
    """
    user_columns: list[IntArray] = [np.empty(0, np.int32)]
    item_columns: list[IntArray] = [np.empty(0, np.int32)]
    for chunk in chunks:
        item_lists = [shown.item_ids for shown in chunk]
        item_indices = items.find(chain.from_iterable(item_lists))
        user_indices = users.find(shown.user_id for shown in chunk)
        user_indices = user_indices.repeat([len(item_ids) for item_ids in item_lists])
        user_columns.append(user_indices[item_indices >= 0])
        item_columns.append(item_indices[item_indices >= 0])
    return np.concatenate(user_columns), np.concatenate(item_columns)
