"""Mappings from string ids to array indices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import count, repeat
from typing import Self

import numpy as np

from armlane.common.array_types import HashArray, IntArray

_ERASED_HASH = np.uint64(0)


def hash_ids(ids: Iterable[str]) -> HashArray:
    """Return uniform 64-bit hashes that are the same in every process and release."""
    digests = [blake2b(text.encode(), digest_size=8).digest() for text in ids]
    return np.frombuffer(b"".join(digests), "<u8")


class IdIndex(dict[str, int]):
    """Maps ids to consecutive indices. `index[id]` adds an unknown id; `index.get(id)` does not."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.ids = list(ids)
        super().__init__(zip(self.ids, count()))

    def __missing__(self, new_id: str) -> int:
        self[new_id] = len(self.ids)
        self.ids.append(new_id)
        return self[new_id]

    def encode(self, ids: Sequence[str]) -> IntArray:
        """Return the index of each id, adding those that are unknown."""
        return np.fromiter(map(self.__getitem__, ids), np.int32, len(ids))

    def find(self, ids: Iterable[str]) -> IntArray:
        """Return the index of each id, or -1 for an unknown one."""
        return np.fromiter(map(self.get, ids, repeat(-1)), np.int32)


@dataclass(frozen=True)
class UserIndex:
    """Maps user hashes to rows. Processes share its arrays, where each would copy a dict."""

    sorted_hashes: HashArray
    user_indices: IntArray

    @classmethod
    def empty(cls) -> Self:
        return cls(sorted_hashes=np.empty(0, np.uint64), user_indices=np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.user_indices)

    def find_users(self, user_hashes: HashArray) -> IntArray:
        """Return the row of each user, or -1 for an unknown one."""
        if not len(self):
            return np.full(len(user_hashes), -1, np.int32)
        positions = np.minimum(self.sorted_hashes.searchsorted(user_hashes), len(self) - 1)
        is_known = self.sorted_hashes[positions] == user_hashes
        return np.where(is_known, self.user_indices[positions], -1)

    def update(self, erased_hashes: HashArray, added_hashes: HashArray) -> Self:
        """Detach the erased users from their rows, then give each added user without one a row.

        A row is never reused, so that the rows of an earlier model stay valid.
        """
        is_new = (self.find_users(added_hashes) < 0) | np.isin(added_hashes, erased_hashes)
        is_erased = np.isin(self.sorted_hashes, erased_hashes)
        kept_hashes = np.where(is_erased, _ERASED_HASH, self.sorted_hashes)
        hashes = np.concatenate((kept_hashes, added_hashes[is_new]))
        new_indices = np.arange(len(self), len(hashes), dtype=np.int32)
        user_indices = np.concatenate((self.user_indices, new_indices))
        order = np.argsort(hashes, kind="stable")
        return type(self)(sorted_hashes=hashes[order], user_indices=user_indices[order])
