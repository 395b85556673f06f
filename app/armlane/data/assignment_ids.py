"""The ids that are hashed to assign arms. A merge gives the visitor and the user the same one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from armlane.common.array_types import ByteArray, HashArray, IntArray
from armlane.data.events import AssignmentId, ChangeBatch
from armlane.data.id_index import hash_ids


@dataclass(frozen=True)
class AssignmentIds:
    """Maps user hashes to assignment ids. Processes share its arrays; each would copy a dict."""

    sorted_hashes: HashArray
    lengths: IntArray
    """For each hash, the length of its assignment id in `text`."""
    starts: IntArray
    text: ByteArray
    """The assignment ids in UTF-8, concatenated."""

    @classmethod
    def empty(cls) -> Self:
        return cls(
            sorted_hashes=np.empty(0, np.uint64),
            lengths=np.empty(0, np.int32),
            starts=np.empty(0, np.int64),
            text=np.empty(0, np.uint8),
        )

    def __len__(self) -> int:
        return len(self.sorted_hashes)

    def find_ids(self, user_hashes: HashArray) -> list[str | None]:
        """Return each user's assignment id, or None for a user who has no entry."""
        assignment_ids: list[str | None] = [None] * len(user_hashes)
        if len(self):
            positions = np.minimum(self.sorted_hashes.searchsorted(user_hashes), len(self) - 1)
            for index in np.flatnonzero(self.sorted_hashes[positions] == user_hashes).tolist():
                assignment_ids[index] = self._decode_id(positions[index])
        return assignment_ids

    def update(self, erased_user_hashes: Sequence[int], entries: Sequence[AssignmentId]) -> Self:
        """Remove the erased users, then add `entries`. A user has at most one of them."""
        if not erased_user_hashes and not entries:
            return self
        added_hashes = hash_ids(entry.user_id for entry in entries)
        added_ids = [entry.assignment_id.encode() for entry in entries]
        added_lengths = np.fromiter(map(len, added_ids), np.int32)
        removed_hashes = np.concatenate((np.array(erased_user_hashes, np.uint64), added_hashes))
        text_order = np.argsort(self.starts)
        is_kept = ~np.isin(self.sorted_hashes[text_order], removed_hashes)
        kept_text = self.text[is_kept.repeat(self.lengths[text_order])]

        hashes = np.concatenate((self.sorted_hashes[text_order[is_kept]], added_hashes))
        lengths = np.concatenate((self.lengths[text_order[is_kept]], added_lengths))
        starts = lengths.cumsum(dtype=np.int64) - lengths
        hash_order = np.argsort(hashes)
        return type(self)(
            sorted_hashes=hashes[hash_order],
            lengths=lengths[hash_order],
            starts=starts[hash_order],
            text=np.concatenate((kept_text, np.frombuffer(b"".join(added_ids), np.uint8))),
        )

    def _decode_id(self, position: int) -> str:
        start = self.starts[position]
        return self.text[start : start + self.lengths[position]].tobytes().decode()


class LiveAssignmentIds:
    """A snapshot's assignment ids, with the merges and erasures since."""

    def __init__(self, stored: AssignmentIds) -> None:
        self._stored = stored
        self._changed_ids: dict[int, str | None] = {}
        """By user hash. None overrides a stored id."""

    def apply_changes(self, changes: ChangeBatch) -> None:
        for user_hash in changes.erased_user_hashes:
            self._changed_ids[user_hash] = None
        for entry in changes.assignment_ids:
            self._changed_ids[hash_ids([entry.user_id]).item()] = entry.assignment_id

    def resolve(self, user_ids: Sequence[str]) -> Sequence[str]:
        """Return each user's assignment id, which is their own id unless a merge changed it."""
        if not self._changed_ids and not len(self._stored):
            return user_ids
        user_hashes = hash_ids(user_ids)
        rows = zip(user_ids, user_hashes.tolist(), self._stored.find_ids(user_hashes), strict=True)
        return [
            self._changed_ids.get(user_hash, stored_id) or user_id
            for user_id, user_hash, stored_id in rows
        ]
