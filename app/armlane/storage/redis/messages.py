"""The requests that one process can submit to another, with their results and errors."""

import secrets
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, TypeAdapter

from armlane.arms.spec import ArmSpec
from armlane.common.frozen_model import FrozenModel
from armlane.errors import ArmlaneError, ErrorCode, InputError, UnavailableError
from armlane.lifecycle.commands import Command
from armlane.lifecycle.epoch import Epoch
from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.training.fitting import FitError
from armlane.training.offline_evaluation import EvaluationConfig

type QueueName = Literal["epochs", "metrics", "training"]
"""The queues are separate so that, for example, aggregating metrics never waits for training."""

_ERROR_TYPES: dict[str, type[ArmlaneError]] = {
    "input": InputError,
    "unavailable": UnavailableError,
    "fit": FitError,
    "corrupt_artifact": CorruptArtifactError,
    "other": ArmlaneError,
}
"""An error is sent as the first of these that it is an instance of."""


class JobRequest[ResultT](FrozenModel):
    """A request whose handler returns a `ResultT`."""

    queue: ClassVar[QueueName]
    result_adapter: ClassVar[TypeAdapter[Any]]


class EndEpochRequest(JobRequest[Epoch]):
    """Retrain every arm, and publish the next epoch."""

    queue = "epochs"
    result_adapter = TypeAdapter(Epoch)

    kind: Literal["end_epoch"] = "end_epoch"
    settle: bool = False
    """Whether to end the open attribution windows too."""
    note: str | None = None
    """The administrator's reason."""


class ApplyCommandRequest(JobRequest[Epoch]):
    """Publish an epoch that applies `command`, training only the arms that have no model.

    If the command changes nothing, the result is the current epoch.
    """

    queue = "epochs"
    result_adapter = TypeAdapter(Epoch)

    kind: Literal["apply_command"] = "apply_command"
    command: Command
    note: str | None = None
    """The administrator's reason."""


class AggregateMetricsRequest(JobRequest[None]):
    """Count every impression and event acknowledged so far, and cache the totals."""

    queue = "metrics"
    result_adapter = TypeAdapter(None)

    kind: Literal["aggregate_metrics"] = "aggregate_metrics"


class TrainingInputs(FrozenModel):
    """What all the training jobs of one epoch have in common."""

    seed: int
    epoch_number: int
    snapshot_version: str


class FitResult(FrozenModel):
    model_version: str
    fit_seconds: float


class FitRequest(JobRequest[FitResult]):
    """Fit one arm, and save its model. A failure that is the arm's own raises `FitError`."""

    queue = "training"
    result_adapter = TypeAdapter(FitResult)

    kind: Literal["fit"] = "fit"
    inputs: TrainingInputs
    spec: ArmSpec
    previous_version: str | None = None
    """The arm's last model, for a warm start."""


class EvaluateRequest(JobRequest[int]):
    """Fit one arm on part of the snapshot, and count its hits in the rest. No model is saved."""

    queue = "training"
    result_adapter = TypeAdapter(int)

    kind: Literal["evaluate"] = "evaluate"
    inputs: TrainingInputs
    spec: ArmSpec
    config: EvaluationConfig


type EpochRequest = EndEpochRequest | ApplyCommandRequest
type TrainingRequest = FitRequest | EvaluateRequest
type AnyRequest = Annotated[
    EpochRequest | AggregateMetricsRequest | TrainingRequest, Field(discriminator="kind")
]


class Job(FrozenModel):
    """An entry in a queue."""

    id: str = Field(default_factory=secrets.token_hex)
    request: AnyRequest


class JobError(FrozenModel):
    """An error that a handler raised."""

    kind: str
    cause: str
    field: str | None
    code: ErrorCode

    @classmethod
    def from_exception(cls, error: ArmlaneError) -> Self:
        kind = next(kind for kind, base in _ERROR_TYPES.items() if isinstance(error, base))
        return cls(kind=kind, cause=error.cause, field=error.field, code=error.code)

    def to_exception(self) -> ArmlaneError:
        return _ERROR_TYPES[self.kind](self.cause, self.field, self.code)


class JobReply(FrozenModel):
    result: JsonValue = None
    """As encoded by the request's `result_adapter`."""
    error: JobError | None = None
