"""The base classes of arms and of their fitted models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol

import numpy as np
from numpy.random import Generator

from armlane.common.array_types import FloatArray
from armlane.common.frozen_model import FrozenModel
from armlane.data.query import QueryBatch
from armlane.data.training_data import TrainingData
from armlane.retrieval.candidates import FULL_DEPTH, CandidateSource, ScoredCandidates


class Model(Protocol):
    """A frozen dataclass of arrays and plain values, which is all that an artifact can store."""

    def score(self, queries: QueryBatch, rng: Generator, /) -> FloatArray:
        """Return a new array of shape (queries, items), with -inf for an item without a score.

        It may omit the trailing items that were added to the catalogue after the fit.
        """


class RetrievalModel(ABC):
    """A model that is its own `CandidateSource`."""

    @abstractmethod
    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates: ...

    def score(self, queries: QueryBatch, rng: Generator) -> FloatArray:
        """Return a new float32 array of shape (queries, items in the catalogue)."""
        candidates = self.retrieve(queries, rng, FULL_DEPTH)
        return candidates.to_dense(len(queries), queries.interactions.item_count)


@dataclass(frozen=True)
class CompositeModel(RetrievalModel):
    """A model that queries other arms' models, which may have been fitted on fewer items."""

    members: tuple[CandidateSource, ...] = field(default=(), kw_only=True)
    """Empty until `bind_members`, so that the artifact holds no copy of the members."""


class Arm(FrozenModel):
    """An algorithm with its settings, which are the fields of the subclass."""

    model_type: ClassVar[type[Model]]
    runs_offline: ClassVar[bool] = True
    """Whether the arm can be evaluated without live requests."""
    predicts_grades: ClassVar[bool] = False
    """Whether a score estimates the grade, as opposed to only ordering the items."""
    recommends_repeats: ClassVar[bool] = False
    """Whether its lists may hold items that the user has hit, even without `repeats`."""

    @property
    def member_names(self) -> Sequence[str]:
        """The arms whose fitted models this arm uses. Its model is then a `CompositeModel`."""
        return ()

    @abstractmethod
    def fit(self, data: TrainingData, previous: Model | None, rng: Generator, /) -> Model:
        """Return a new model. `previous`, fitted with the same settings, allows a warm start."""

    def fit_with_members(
        self, data: TrainingData, previous: Model | None, rng: Generator, members: Sequence[Arm]
    ) -> Model:
        """Override this to learn how to combine `members`, the arms of `member_names`.

        It gets the arms and not their fitted models, because those have seen all of `data`.
        """
        return self.fit(data, previous, rng)


@dataclass(frozen=True)
class _ScoreAdapter:
    """The candidate source of a model that has only `score`, such as a plugin's."""

    model: Model

    def retrieve(
        self, queries: QueryBatch, rng: Generator, depth_multiplier: int
    ) -> ScoredCandidates:
        scores = np.ascontiguousarray(self.model.score(queries, rng), np.float32)
        item_count = queries.interactions.item_count
        # The compiled kernels downstream do not check bounds.
        if scores.ndim != 2 or len(scores) != len(queries) or scores.shape[1] > item_count:
            raise ValueError(
                f"{type(self.model).__name__}.score returned shape {scores.shape}; "
                f"expected {len(queries)} rows and at most {item_count} columns"
            )
        return ScoredCandidates(scores)


def as_candidate_source(model: Model) -> CandidateSource:
    """Return `model` itself if it retrieves candidates, and otherwise an adapter to its `score`."""
    return model if isinstance(model, RetrievalModel) else _ScoreAdapter(model)


def bind_members(model: Model, members: Sequence[Model]) -> Model:
    """Return the servable form of `model`, given the models of its arm's `member_names`."""
    if not isinstance(model, CompositeModel):
        return model
    return replace(model, members=tuple(as_candidate_source(member) for member in members))
