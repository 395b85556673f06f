"""The recommendation service without HTTP, SQL, Redis or a clock.

Serving, attribution, counting, training and allocation are the code that a deployed service runs.
This module only connects them, and keeps in memory what a deployed service stores.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import batched
from math import inf

from numpy.random import Generator

from armlane.arms import Model
from armlane.arms.spec import ArmSpec
from armlane.data.attribution_windows import AttributionWindows
from armlane.data.catalogue import ItemRecord
from armlane.data.events import HIT_GRADE, ChangeBatch, Event, Interaction
from armlane.data.impressions import DEFAULT_PLACEMENT, MAX_IMPRESSION_RANK, Impression, ShownItems
from armlane.data.snapshot import Snapshot
from armlane.data.training_data import TrainingData
from armlane.errors import InputError
from armlane.lifecycle.commands import Command, resolve_placement_config
from armlane.lifecycle.epoch import Epoch, TrainingCheckpoint
from armlane.lifecycle.in_memory_counter import AttributedEvent, InMemoryCounter
from armlane.lifecycle.plan import OfflineEvaluationResults, Plan, TrainingResults, build_plan
from armlane.lifecycle.routing_config import OFFLINE_EVALUATION_CASE, RoutingConfig
from armlane.ranking.item_bandit import ItemBandit
from armlane.serving.attribution import Attributor
from armlane.serving.requests import RecommendationRequest, RecommendationResult
from armlane.serving.serving_state import ServingState
from armlane.stats.counts import Totals
from armlane.stats.metrics import RewardEvent
from armlane.training.fitting import create_epoch_rng, fit_specs, require_offline
from armlane.training.offline_evaluation import EvaluationConfig

REQUESTS_PER_BATCH = 4096


class InProcessService:
    """Serves the default placement. Like a deployed service, it starts empty, in epoch 1.

    `rng` drives serving and `config.seed` drives training and assignment, so equal calls return
    equal lists. Only the impression ids differ between runs. Times are Unix times.
    """

    def __init__(
        self, config: RoutingConfig, rng: Generator, attribution_seconds: float = inf
    ) -> None:
        self._config = config
        self._placement_config = resolve_placement_config(config, None, 1, Command())
        require_offline(self._placement_config.arm_specs)
        self._rng = rng
        self._windows = AttributionWindows(default_seconds=attribution_seconds)

        self._snapshot = Snapshot.empty()
        self._models: dict[ArmSpec, Model] = {}
        self._plans: dict[int, Plan] = {}
        """By epoch number. An event is credited under the plan that served its impression."""
        self._counter = InMemoryCounter()
        self._attributor = Attributor(self._windows)
        self._log_sequence = 0
        self._changes_since_snapshot: list[ChangeBatch] = []
        self._shown_since_snapshot: list[ShownItems] = []
        self._unapplied_changes: deque[ChangeBatch] = deque()
        """The next request applies them to the serving state, unless the epoch ends first."""
        self._state = self._build_serving_state(epoch_number=1, settled_epoch=0, now=0)

    @property
    def plan(self) -> Plan:
        return self._state.epoch.plans[DEFAULT_PLACEMENT]

    def put_items(self, records: Sequence[ItemRecord]) -> None:
        """Create or replace items. The next request sees them."""
        self._append_changes(items=records)

    def import_interactions(self, chunks: Iterable[Sequence[Interaction]]) -> None:
        """Add history. As after `armlane import`, requests see it from the next epoch on."""
        self._update_snapshot()
        self._snapshot = self._snapshot.extend(interaction_chunks=chunks)

    def recommend(
        self, requests: Iterable[RecommendationRequest], now: float
    ) -> list[RecommendationResult]:
        """Serve and count `requests`, and return their results in the same order."""
        self._apply_changes()
        results = []
        for batch in batched(requests, REQUESTS_PER_BATCH, strict=False):
            for outcome in self._state.recommend(batch, now):
                if isinstance(outcome, InputError):
                    raise outcome
                assert isinstance(outcome, RecommendationResult)  # No arm is remote.
                results.append(outcome)

        impressions = [result.impression for result in results]
        self._counter.record_impressions(self.plan, impressions)
        self._attributor.add_impressions(impressions)
        self._shown_since_snapshot += [
            ShownItems(impression.user_id, impression.item_ids[:MAX_IMPRESSION_RANK])
            for impression in impressions
        ]
        return results

    def preview(self, request: RecommendationRequest, now: float) -> list[Impression]:
        """Return the list that each arm would serve. Nothing is counted or trained on."""
        self._apply_changes()
        return [preview.result.impression for preview in self._state.preview(request, now, {})]

    def record_organic_events(self, interactions: Sequence[Interaction]) -> None:
        """Add events that answer no impression. The next request sees them."""
        self._append_changes(interactions=interactions)

    def record_events(self, events: Sequence[Event], now: float) -> None:
        """Attribute and credit `events`. The next request sees them. Nothing is deduplicated."""
        impressions = self._attributor.attribute_events(events, now)
        self._credit_events(events, impressions)
        # Copying each event to set its `impression_id` would cost more than the attribution.
        interactions = [
            Interaction(
                event.user_id,
                event.item_id,
                event.type,
                event.grade,
                impression is not None,
                event.occurred_at,
            )
            for event, impression in zip(events, impressions, strict=True)
        ]
        self._append_changes(interactions=interactions)

    def end_epoch(self, now: float, *, settle: bool = False) -> Plan:
        """Retrain, and return the next epoch's plan. `settle` closes all open impressions.

        Unlike a deployed service, it raises a `FitError` if any arm cannot be fitted, because
        the results would otherwise be those of a stale model.
        """
        epoch = self._state.epoch
        if settle:
            self._attributor = Attributor(self._windows)
        self._update_snapshot()
        self._unapplied_changes.clear()
        self._state = self._build_serving_state(
            epoch_number=epoch.number + 1,
            settled_epoch=epoch.number if settle else epoch.settled_epoch,
            now=now,
        )
        return self.plan

    def get_totals(self) -> dict[str, Totals]:
        """Return each arm's counts over all epochs."""
        counts = self._counter.get_counts()
        return {arm: Totals.from_counts(counts, arm) for arm in self._placement_config.arm_specs}

    def _credit_events(
        self, events: Sequence[Event], impressions: Sequence[Impression | None]
    ) -> None:
        """`impressions` has the impression that each event is attributed to, if any."""
        get_reward_event = cache(self._create_reward_event)
        attributed_events_by_epoch = defaultdict(list)
        for event, impression in zip(events, impressions, strict=True):
            reward_event = get_reward_event(event.type, event.value, event.grade)
            if impression and reward_event:
                attributed_event = AttributedEvent(impression, reward_event)
                attributed_events_by_epoch[impression.epoch].append(attributed_event)
        for epoch_number, attributed_events in attributed_events_by_epoch.items():
            self._counter.credit_events(self._plans[epoch_number], attributed_events)

    def _create_reward_event(
        self, event_type: str, value: float | None, grade: float
    ) -> RewardEvent | None:
        """Return None for an event that changes no count. Most simulated events are such misses."""
        event = RewardEvent(type=event_type, value=value, is_hit=grade >= HIT_GRADE)
        metrics = self._placement_config.experiment.metrics.values()
        if event.is_hit or any(metric.score_event(event) for metric in metrics):
            return event
        return None

    def _apply_changes(self) -> None:
        while self._unapplied_changes:
            self._state.apply_changes(self._unapplied_changes.popleft())

    def _append_changes(
        self, *, interactions: Sequence[Interaction] = (), items: Sequence[ItemRecord] = ()
    ) -> None:
        changes = ChangeBatch(
            after_sequence=self._log_sequence,
            through_sequence=self._log_sequence + len(interactions) + len(items),
            interactions=interactions,
            items=items,
        )
        self._log_sequence = changes.through_sequence
        self._changes_since_snapshot.append(changes)
        self._unapplied_changes.append(changes)

    def _update_snapshot(self) -> None:
        batches = self._changes_since_snapshot
        self._snapshot = self._snapshot.extend(
            interaction_chunks=[batch.interactions for batch in batches],
            item_records=[record for batch in batches for record in batch.items],
            impression_chunks=[self._shown_since_snapshot],
        )
        self._changes_since_snapshot = []
        self._shown_since_snapshot = []

    def _build_serving_state(
        self, *, epoch_number: int, settled_epoch: int, now: float
    ) -> ServingState:
        evaluation = OfflineEvaluationResults()
        if self._snapshot.item_ids:
            data = self._snapshot.to_training_data(now)
            self._fit_models(data, epoch_number)
            evaluation = self._evaluate_arms(data, epoch_number)
        model_versions = {spec: f"model-{index}" for index, spec in enumerate(self._models)}
        self._plans[epoch_number] = build_plan(
            self._config,
            self._placement_config,
            epoch=epoch_number,
            previous=self._plans.get(epoch_number - 1),
            counts=self._counter.get_counts(),
            training=TrainingResults(model_versions=model_versions),
            evaluation=evaluation,
        )
        epoch = Epoch(
            number=epoch_number,
            started_at=now,
            trained_at=now,
            trigger="request",
            note=None,
            settled_epoch=settled_epoch,
            checkpoint=self._create_checkpoint(now),
            plans={DEFAULT_PLACEMENT: self._plans[epoch_number]},
        )
        models = {model_versions[spec]: model for spec, model in self._models.items()}
        return ServingState(epoch, self._snapshot, ItemBandit.empty(), models, self._rng)

    def _fit_models(self, data: TrainingData, epoch_number: int) -> None:
        self._models = fit_specs(
            self._placement_config.arm_specs.values(),
            data,
            self._models,
            create_epoch_rng(self._config.seed, epoch_number),
        )

    def _evaluate_arms(self, data: TrainingData, epoch_number: int) -> OfflineEvaluationResults:
        config = self._config
        if config.case != OFFLINE_EVALUATION_CASE:
            return OfflineEvaluationResults()
        evaluation = EvaluationConfig(fallback_kind=config.fill, list_length=config.offline_n)
        held_out_hits = {}
        for arm, spec in config.get_competing_specs().items():
            # Equally seeded generators give every arm the same split.
            rng = create_epoch_rng(config.seed, epoch_number)
            held_out_hits[arm] = evaluation.count_held_out_hits(spec, data, rng)
        return OfflineEvaluationResults(held_out_hits=held_out_hits)

    def _create_checkpoint(self, now: float) -> TrainingCheckpoint:
        """Nothing is stored as an artifact, so the versions are empty."""
        return TrainingCheckpoint(
            snapshot_version="",
            item_bandit_version="",
            log_sequence=self._log_sequence,
            last_import_id=0,
            impressions_until=now,
        )
