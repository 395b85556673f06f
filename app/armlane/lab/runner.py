"""The protocol between simulated users and a service, whether in process or over HTTP."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from armlane.common.array_types import IntArray
from armlane.data.event_columns import EventColumns
from armlane.lab.user_simulator import ReactionBatch, UserSimulator
from armlane.stats.counts import Totals

type SharesByArm = dict[str, float]


class SimulationBackend(Protocol):
    """A service, addressed by a dataset's indices. It gets ratings only through these methods."""

    def load_initial_data(self, known_events: EventColumns) -> SharesByArm:
        """Load the catalogue and `known_events`, train, and return the first epoch's shares."""

    def recommend(self, user_indices: IntArray, list_length: int) -> IntArray:
        """Return item indices of shape (users, list_length), padded with -1. Call once an epoch."""

    def record_reactions(self, reactions: ReactionBatch) -> None: ...

    def end_epoch(self, *, settle: bool) -> SharesByArm:
        """Train, and return the next epoch's shares. `settle` closes the open impressions."""

    def get_totals(self) -> dict[str, Totals]:
        """Return each arm's counts over all epochs."""


class EpochResult(NamedTuple):
    """The field names are the keys of the `--json` output."""

    hits: int
    """Counted by item, so one list can have several."""
    recall: float
    """The cumulative hits divided by the hits that were hidden at the start."""
    shares: SharesByArm


def run_simulation(
    backend: SimulationBackend, users: UserSimulator, epoch_count: int
) -> Iterator[EpochResult]:
    """Give every active user one list in each epoch, and yield each epoch's result as it ends."""
    shares = backend.load_initial_data(users.known_events)
    cumulative_hit_count = 0
    for epoch_index in range(epoch_count):
        active_users = users.get_active_users()
        item_lists = backend.recommend(active_users, users.behaviour.n)
        reactions = users.react_to_lists(epoch_index, active_users, item_lists)
        backend.record_reactions(reactions)
        # A delayed reaction can be attributed only while its impression is open.
        next_shares = backend.end_epoch(settle=not users.behaviour.delay)

        cumulative_hit_count += reactions.hit_count
        recall = cumulative_hit_count / users.initial_hidden_hit_count
        yield EpochResult(hits=reactions.hit_count, recall=recall, shares=shares)
        shares = next_shares
