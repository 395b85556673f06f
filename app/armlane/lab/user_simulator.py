"""Simulated users, after Cañamares, Redondo and Castells (RecSys 2019).

Some ratings are known at the start. Each of the others stays hidden in the simulator until its
item is recommended to its user.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import isnan
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field

from armlane.common.array_types import BoolArray, FloatArray, IntArray
from armlane.common.frozen_model import FrozenModel
from armlane.data.events import HIT_GRADE
from armlane.data.interactions import InteractionMatrix
from armlane.errors import InputError
from armlane.lab.dataset import convert_to_events


@dataclass(frozen=True, kw_only=True)
class StartCondition:
    """What is known at the start: all ratings of a fraction of users, or a fraction of ratings."""

    unit: Literal["users", "ratings"]
    fraction: float

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse the value of `--start`, such as `users:0.05`."""
        with suppress(ValueError):
            match text.split(":"):
                case [("users" | "ratings") as unit, fraction] if 0 <= float(fraction) < 1:
                    return cls(unit=unit, fraction=float(fraction))
        raise InputError(
            f"--start {text!r} is invalid; expected users:X or ratings:X, with 0 <= X < 1"
        )

    def draw_known_mask(self, interactions: InteractionMatrix, rng: Generator) -> BoolArray:
        """Return whether each entry of `interactions` is known."""
        if self.unit == "users":
            return self._draw_subset(interactions.user_count, rng)[interactions.user_indices]
        return self._draw_subset(len(interactions.item_indices), rng)

    def _draw_subset(self, size: int, rng: Generator) -> BoolArray:
        return rng.permutation(size) < round(self.fraction * size)

    def __str__(self) -> str:
        return f"{self.unit}:{self.fraction:g}"


class UserBehaviour(FrozenModel):
    """How users respond to a list. Each field is a command-line option of the same name.

    The defaults are the published protocol.
    """

    n: int = Field(1, ge=1, le=100)
    """The length of a list."""
    attention: float = Field(1.0, gt=0, le=1)
    """The probability of examining a position, relative to the previous position."""
    click: float = Field(1.0, gt=0, le=1)
    """The probability that a user who examines an item reveals their hidden rating of it."""
    dismiss: float = Field(1.0, ge=0, le=1)
    """The probability of dismissing any other examined item. Otherwise it can be shown again."""
    delay: float = Field(0.0, ge=0, lt=1)
    """The probability, in each epoch, that a reaction is delayed by one more epoch."""
    drift: float = Field(0.0, ge=0, le=1)
    """The fraction of users who exchange their preferences with one another in each epoch."""


class Reaction(NamedTuple):
    """One user's response to one recommended item."""

    epoch_index: int
    """When the item was recommended, counted from 0."""
    user_index: int
    item_index: int
    grade: float
    """NaN for a dismissal."""

    @property
    def is_dismissal(self) -> bool:
        return isnan(self.grade)


@dataclass(frozen=True, kw_only=True)
class ReactionBatch:
    """The fields of `Reaction` as parallel arrays."""

    epoch_indices: IntArray
    user_indices: IntArray
    item_indices: IntArray
    grades: FloatArray

    @classmethod
    def empty(cls) -> Self:
        no_indices = np.empty(0, np.int64)
        return cls(
            epoch_indices=no_indices,
            user_indices=no_indices,
            item_indices=no_indices,
            grades=np.empty(0, np.float32),
        )

    @property
    def hit_count(self) -> int:
        return int(np.count_nonzero(self.grades >= HIT_GRADE))

    def take(self, mask: BoolArray) -> Self:
        return type(self)(**{name: column[mask] for name, column in vars(self).items()})

    def concatenate(self, other: Self) -> Self:
        columns = vars(self).items()
        return type(self)(**{name: np.append(own, vars(other)[name]) for name, own in columns})

    def __len__(self) -> int:
        return len(self.grades)

    def __iter__(self) -> Iterator[Reaction]:
        return map(
            Reaction,
            self.epoch_indices.tolist(),
            self.user_indices.tolist(),
            self.item_indices.tolist(),
            self.grades.tolist(),
            strict=True,
        )


class _UniformDraws(NamedTuple):
    """Draws from [0, 1) that decide each event, all of one shape."""

    examination: FloatArray
    click: FloatArray
    dismissal: FloatArray
    delay: FloatArray


class UserSimulator:
    """Holds the hidden ratings, and reveals each at most once.

    A profile is one row of `ground_truth`. Each user starts with their own, and drift exchanges
    them.
    """

    def __init__(
        self,
        ground_truth: InteractionMatrix,
        start: StartCondition,
        rng: Generator,
        behaviour: UserBehaviour | None = None,
    ) -> None:
        is_known = start.draw_known_mask(ground_truth, rng)
        self.behaviour = behaviour or UserBehaviour()
        self.known_events = convert_to_events(ground_truth.filter_entries(is_known))
        self.initial_hidden_hit_count = int(np.count_nonzero(ground_truth.is_hit & ~is_known))
        if not self.initial_hidden_hit_count:
            raise InputError(
                f"No hits are hidden with --start {start}; expected at least one. "
                "Check --hit-threshold and --start"
            )
        self._ground_truth = ground_truth
        self._rng = rng
        self._is_hidden = ~is_known
        self._hidden_counts = ground_truth.count_by_user(self._is_hidden)
        self._pair_keys = self._encode_pairs(ground_truth.user_indices, ground_truth.item_indices)
        self._profile_by_user = np.arange(ground_truth.user_count)
        self._pending_reactions = ReactionBatch.empty()
        self._pending_delay_draws: FloatArray = np.empty(0)

    def get_active_users(self) -> IntArray:
        """Return the indices of the users who still have hidden ratings."""
        return np.flatnonzero(self._hidden_counts[self._profile_by_user])

    def react_to_lists(
        self, epoch_index: int, user_indices: IntArray, item_lists: IntArray
    ) -> ReactionBatch:
        """Return the reactions that arrive in this epoch, including delayed earlier ones.

        `item_lists` has shape (len(user_indices), behaviour.n) and is padded with -1.
        """
        behaviour = self.behaviour
        draws = self._draw_uniforms(user_indices)
        examination_probabilities = behaviour.attention ** np.arange(behaviour.n)
        is_examined = (item_lists >= 0) & (draws.examination < examination_probabilities)
        users = user_indices[is_examined.nonzero()[0]]
        items = item_lists[is_examined]

        entries = self._find_hidden_entries(users, items)
        has_hidden_rating = entries >= 0
        is_revealed = has_hidden_rating & (draws.click[is_examined] < behaviour.click)
        has_reaction = is_revealed | (draws.dismissal[is_examined] < behaviour.dismiss)
        self._consume_entries(entries[has_hidden_rating & has_reaction])
        self._exchange_profiles()

        reactions = ReactionBatch(
            epoch_indices=np.full(len(users), epoch_index),
            user_indices=users,
            item_indices=items,
            grades=np.where(is_revealed, self._ground_truth.entries.grades[entries], np.nan),
        )
        delay_draws = draws.delay[is_examined][has_reaction]
        return self._deliver_reactions(epoch_index, reactions.take(has_reaction), delay_draws)

    def _draw_uniforms(self, user_indices: IntArray) -> _UniformDraws:
        """Return draws of shape (len(user_indices), behaviour.n).

        They are drawn for all users, so that runs with one seed differ only by their lists.
        """
        shape = (len(_UniformDraws._fields), self._ground_truth.user_count, self.behaviour.n)
        return _UniformDraws._make(self._rng.random(shape)[:, user_indices])

    def _encode_pairs(self, profiles: IntArray, items: IntArray) -> IntArray:
        return profiles.astype(np.int64) * self._ground_truth.item_count + items

    def _find_hidden_entries(self, users: IntArray, items: IntArray) -> IntArray:
        """Return the entry of each pair in the ground truth, or -1 unless it is hidden."""
        keys = self._encode_pairs(self._profile_by_user[users], items)
        entries = self._pair_keys.searchsorted(keys).clip(max=len(self._pair_keys) - 1)
        is_hidden = (self._pair_keys[entries] == keys) & self._is_hidden[entries]
        return np.where(is_hidden, entries, -1)

    def _consume_entries(self, entries: IntArray) -> None:
        self._is_hidden[entries] = False
        np.subtract.at(self._hidden_counts, self._ground_truth.user_indices[entries], 1)

    def _exchange_profiles(self) -> None:
        active_users = self.get_active_users()
        draws = self._rng.random(self._ground_truth.user_count)
        drifting_users = active_users[draws[active_users] < self.behaviour.drift]
        shuffled_users = self._rng.permutation(drifting_users)
        self._profile_by_user[drifting_users] = self._profile_by_user[shuffled_users]

    def _deliver_reactions(
        self, epoch_index: int, new_reactions: ReactionBatch, new_delay_draws: FloatArray
    ) -> ReactionBatch:
        """Return the reactions that are due, and keep the rest. Delays are geometric."""
        reactions = self._pending_reactions.concatenate(new_reactions)
        delay_draws = np.append(self._pending_delay_draws, new_delay_draws)
        ages = epoch_index - reactions.epoch_indices
        is_delayed = delay_draws < self.behaviour.delay ** (ages + 1)
        self._pending_reactions = reactions.take(is_delayed)
        self._pending_delay_draws = delay_draws[is_delayed]
        return reactions.take(~is_delayed)
