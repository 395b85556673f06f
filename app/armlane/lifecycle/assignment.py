"""Deterministic assignment of users to arms.

A hash replaces the random draw. So every process gives a user the same arm for a whole
assignment period, and an arm's share is the exact probability of being assigned to it.

The salts and the hash must never change: that would reassign the users of running sticky
experiments and holdouts.
"""

from collections.abc import Sequence

import numpy as np

from armlane.common.array_types import BoolArray, FloatArray, IntArray
from armlane.data.id_index import hash_ids
from armlane.data.impressions import DEFAULT_PLACEMENT
from armlane.lifecycle.allocation import Allocation


def make_salt(seed: int, assignment_period: int, placement: str) -> str:
    """Assignments under different salts are independent."""
    if placement == DEFAULT_PLACEMENT:
        return f"{seed}:{assignment_period}"
    return f"{seed}:{assignment_period}@{placement}"


def assign_arm_indices(
    allocation: Allocation, user_ids: Sequence[str], contexts: Sequence[str], salt: str
) -> IntArray:
    """Return each user's index in `allocation.shares`, shape (users,).

    A user who appears in two segments is assigned independently in each.
    """
    if allocation.segment_by and user_ids:
        segments = [allocation.get_segment(context) for context in contexts]
        keys: Sequence[str] = [
            f"{segment}:{user_id}" for segment, user_id in zip(segments, user_ids, strict=True)
        ]
        shares = [list(allocation.get_shares(segment).values()) for segment in segments]
    else:
        keys = user_ids
        shares = [list(allocation.shares.values())]
    cumulative_shares = np.cumsum(shares, axis=1)
    # Normalising makes the last bound exactly 1, whatever the rounding errors in the shares.
    upper_bounds = cumulative_shares / cumulative_shares[:, -1:]
    draws = _hash_to_unit_interval(salt, keys)
    arm_indices: IntArray = (upper_bounds <= draws[:, None]).sum(axis=1)
    return arm_indices


def select_holdout_users(user_ids: Sequence[str], share: float, seed: int) -> BoolArray:
    """Return a mask of shape (users,), which is the same in every placement and epoch."""
    return _hash_to_unit_interval(f"{seed}:holdout", user_ids) < share


def _hash_to_unit_interval(salt: str, keys: Sequence[str]) -> FloatArray:
    """Map each key to [0, 1), using the 53 bits of its hash that a float holds exactly."""
    hashes = hash_ids(f"{salt}:{key}" for key in keys)
    return (hashes >> 11) / 2.0**53
