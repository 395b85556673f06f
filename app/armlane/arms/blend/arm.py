"""The arm and its model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from pydantic import Field

from armlane.arms.base import Arm, CompositeModel, Model, as_candidate_source
from armlane.arms.blend.examples import (
    EventLog,
    ExampleBatch,
    concatenate_examples,
    generate_examples,
)
from armlane.arms.blend.features import ExtractedFeatures, FeatureExtractor, get_initial_weights
from armlane.arms.blend.item_profiles import ItemProfiles
from armlane.arms.blend.member_selection import select_members, train_with_members
from armlane.arms.blend.ranker import Ranker
from armlane.arms.buy_again import BuyAgainModel
from armlane.arms.sequence import SequenceModel
from armlane.common.array_types import FloatArray
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import MISSING_SCORE, CandidateSource, ScoredCandidates

MIN_EXAMPLE_COUNT = 1000
"""With fewer training queries, the ranker keeps its initial weights."""
REFIT_GROWTH = 0.1
REFIT_EVENT_COUNT = 200_000
"""The ranker is trained again once the events have grown by this fraction or by this number."""

BURST_COUNT = 10
BURST_WEIGHT = 0.5
"""An item's probability is at least this part of its fraction of the very latest events.

Only the count above BURST_COUNT is used. It keeps a sudden hit in the lists of a ranker that has
never seen one.
"""

MAX_DEPTH_MULTIPLIER = 64
"""It gives enough candidates for the longest list."""
_ANY_SCORE = np.array([np.finfo(np.float32).min])


@dataclass(frozen=True)
class BlendModel(CompositeModel):
    """Its scores are the probabilities that each candidate is the user's next item."""

    ranker: Ranker
    selected_members: list[int]
    """The indices in `of` of the members that the ranker uses."""
    ranker_event_count: int
    """The number of events when the ranker was trained."""
    profiles: ItemProfiles

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        features = self._extractor.extract(queries, rng, depth_multiplier)
        probabilities = self.ranker.predict(features.inputs)
        if queries.anchor_items is None:
            probabilities = np.maximum(probabilities, _score_bursts(features, queries))
        scores = np.where(features.inputs.is_candidate, probabilities, MISSING_SCORE)
        candidates = ScoredCandidates(scores, features.item_indices)
        if depth_multiplier >= MAX_DEPTH_MULTIPLIER:
            return candidates
        # This bound asks for more candidates only if a list is not full.
        return candidates._replace(upper_bounds=_ANY_SCORE)

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        extractor = _create_extractor(self.members, self.profiles)
        return replace(extractor, members=[extractor.members[i] for i in self.selected_members])


class Blend(Arm):
    """Trends, sequences, repeat purchases and other arms' candidates, in a learned order."""

    model_type = BlendModel

    of: list[str] = Field(["ease", "item_knn", "mf", "content"], max_length=8)
    """Further sources of candidates and features. Training keeps those that improve the lists."""

    @property
    def member_names(self) -> Sequence[str]:
        return ["sequence", "buy_again", *self.of]

    def fit(self, data: TrainingData, previous: Model | None, rng: Generator) -> BlendModel:
        """Return a model whose ranker has its initial weights."""
        return BlendModel(
            ranker=Ranker.from_linear_weights(get_initial_weights(len(self.of))),
            selected_members=list(range(len(self.of))),
            ranker_event_count=0,
            profiles=ItemProfiles.from_training_data(data),
        )

    def fit_with_members(
        self, data: TrainingData, previous: Model | None, rng: Generator, members: Sequence[Arm]
    ) -> BlendModel:
        model = self.fit(data, previous, rng)
        event_count = int(np.count_nonzero(data.interactions.is_positive))
        if isinstance(previous, BlendModel) and not _is_refit_due(previous, event_count):
            return replace(previous, profiles=model.profiles, members=())

        model = replace(model, ranker_event_count=event_count)
        batches = collect_examples(data, members, rng)
        if sum(len(batch.is_target) for batch in batches) < MIN_EXAMPLE_COUNT:
            return model
        examples = concatenate_examples(batches)
        selected_members = select_members(examples, len(self.of), rng)
        ranker = train_with_members(examples, len(self.of), selected_members, rng)
        return replace(model, ranker=ranker, selected_members=selected_members)


def collect_examples(
    data: TrainingData, members: Sequence[Arm], rng: Generator
) -> list[ExampleBatch]:
    models: list[Model | None] = [None] * len(members)

    def fit_extractor(earlier_data: TrainingData) -> FeatureExtractor:
        sources = []
        for index, member in enumerate(members):
            model = member.fit(earlier_data, models[index], rng)
            models[index] = model  # for a warm start in the next fold
            sources.append(as_candidate_source(model))
        return _create_extractor(sources, ItemProfiles.from_training_data(earlier_data))

    log = EventLog.from_sequences(data.sequences, rng)
    if sum(map(len, log.get_folds())) < MIN_EXAMPLE_COUNT:
        return []
    return list(generate_examples(log, data, fit_extractor, rng))


def _create_extractor(
    members: Sequence[CandidateSource], profiles: ItemProfiles
) -> FeatureExtractor:
    sequence, buy_again, *other_members = members
    if not (isinstance(sequence, SequenceModel) and isinstance(buy_again, BuyAgainModel)):
        raise TypeError("blend needs the arms sequence and buy_again to keep their own algorithms")
    return FeatureExtractor(sequence, buy_again, other_members, profiles)


def _is_refit_due(previous: BlendModel, event_count: int) -> bool:
    change = abs(event_count - previous.ranker_event_count)
    return change >= min(REFIT_GROWTH * previous.ranker_event_count, REFIT_EVENT_COUNT)


def _score_bursts(features: ExtractedFeatures, queries: QueryBatch) -> FloatArray:
    fractions = (features.burst_counts - BURST_COUNT) / queries.items.trends.totals[0]
    return np.asarray(BURST_WEIGHT * fractions, np.float32)
