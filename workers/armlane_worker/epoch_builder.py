"""The fast part of an epoch: allocate the traffic of each placement to trained arms."""

from collections.abc import Mapping
from dataclasses import dataclass

from armlane.common.clock import Clock
from armlane.lifecycle.commands import Command
from armlane.lifecycle.epoch import Epoch, Trigger
from armlane.lifecycle.plan import OfflineEvaluationResults, Plan, build_plan
from armlane.storage.container import StorageContainer
from armlane_worker.epoch_loader import PlacementInputs, get_next_epoch_number
from armlane_worker.training_run import Training


@dataclass(frozen=True, kw_only=True)
class EpochTransition:
    """Why the current epoch ends, and what an administrator asked of the next one."""

    trigger: Trigger
    command: Command | None = None
    settle: bool = False
    """Whether the open attribution windows end too."""
    note: str | None = None


class EpochBuilder:
    def __init__(self, storage: StorageContainer, clock: Clock) -> None:
        self._storage = storage
        self._clock = clock

    def build_epoch(
        self,
        previous: Epoch | None,
        placements: Mapping[str, PlacementInputs],
        training: Training,
        transition: EpochTransition,
    ) -> Epoch:
        """Return the successor of `previous`. It blocks on storage."""
        number = get_next_epoch_number(previous)
        plans = {
            name: self._build_plan(number, placement, training)
            for name, placement in placements.items()
        }
        now = self._clock()
        trained_at = now
        if previous and previous.checkpoint == training.checkpoint:
            trained_at = previous.trained_at
        return Epoch(
            number=number,
            started_at=now,
            trained_at=trained_at,
            trigger=transition.trigger,
            note=transition.note,
            settled_epoch=_get_settled_epoch(previous, transition),
            checkpoint=training.checkpoint,
            plans=plans,
        )

    def _build_plan(
        self, epoch_number: int, placement: PlacementInputs, training: Training
    ) -> Plan:
        config = placement.config
        epochs = range(config.first_comparable_epoch, epoch_number)
        counts = self._storage.history.list_routing_counts(config.placement, epochs)
        return build_plan(
            placement.routing,
            config,
            epoch=epoch_number,
            previous=placement.previous_plan,
            counts=counts,
            training=training.results,
            evaluation=_get_evaluation(placement, training),
        )


def _get_evaluation(placement: PlacementInputs, training: Training) -> OfflineEvaluationResults:
    if evaluation := training.evaluations.get(placement.config.placement):
        return evaluation
    previous_plan = placement.previous_plan
    return OfflineEvaluationResults(
        held_out_hits=previous_plan.held_out_hits if previous_plan else {}
    )


def _get_settled_epoch(previous: Epoch | None, transition: EpochTransition) -> int:
    if previous is None:
        return 0
    return previous.number if transition.settle else previous.settled_epoch
