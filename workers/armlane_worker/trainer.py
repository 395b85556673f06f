"""Fits and evaluates one arm at a time, for whichever worker is the leader.

A trainer has its own process, so a fit that crashes or exhausts memory affects nothing else.
"""

import asyncio
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil

from armlane.arms import Model
from armlane.common.clock import Clock
from armlane.common.periodic_tasks import run_in_background, run_periodically
from armlane.data.snapshot import Snapshot
from armlane.data.training_data import TrainingData
from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.storage.artifacts.store import ArtifactStore
from armlane.storage.container import StorageContainer
from armlane.storage.redis.job_queue import HEARTBEAT_INTERVAL_SECONDS
from armlane.storage.redis.messages import (
    EvaluateRequest,
    FitRequest,
    FitResult,
    TrainingInputs,
    TrainingRequest,
)
from armlane.training.fitting import FitError, create_epoch_rng, fit_model, wrap_fit_errors

EXIT_DELAY_SECONDS = 10
"""How long a trainer has to notice that its fit timed out, before the kernel ends the process."""


class Trainer:
    """Its methods block, and raise `FitError` for any failure that is the arm's own."""

    def __init__(self, artifacts: ArtifactStore, clock: Clock = time.time) -> None:
        self._clock = clock
        self._artifacts = artifacts

    def handle_request(self, request: TrainingRequest) -> FitResult | int:
        match request:
            case FitRequest():
                return self.fit_arm(request)
            case EvaluateRequest():
                return self.evaluate_arm(request)

    def fit_arm(self, request: FitRequest) -> FitResult:
        spec = request.spec
        inputs = request.inputs
        data = self._load_training_data(inputs)
        previous_model = self._load_previous_model(request)
        rng = create_epoch_rng(inputs.seed, inputs.epoch_number)

        start_time = time.monotonic()
        model = fit_model(spec, data, previous_model, rng)
        fit_seconds = time.monotonic() - start_time

        with wrap_fit_errors():  # A plugin's model may contain a value that cannot be stored.
            version = self._artifacts.save(model, inputs.epoch_number, spec.algorithm)
        return FitResult(model_version=version, fit_seconds=fit_seconds)

    def evaluate_arm(self, request: EvaluateRequest) -> int:
        """Return the number of held-out hits."""
        data = self._load_training_data(request.inputs)
        rng = create_epoch_rng(request.inputs.seed, request.inputs.epoch_number)
        return request.config.count_held_out_hits(request.spec, data, rng)

    def _load_training_data(self, inputs: TrainingInputs) -> TrainingData:
        snapshot = self._artifacts.load(inputs.snapshot_version, Snapshot)
        return snapshot.to_training_data(self._clock())

    def _load_previous_model(self, request: FitRequest) -> Model | None:
        if request.previous_version is None:
            return None
        try:
            return self._artifacts.load(request.previous_version, request.spec.arm_type.model_type)
        except CorruptArtifactError:
            return None  # A warm start is optional.


async def process_training_jobs(storage: StorageContainer, timeout_seconds: float) -> None:
    """Run until a job exceeds `timeout_seconds`. Only the end of the process stops its thread."""
    trainer = Trainer(storage.artifacts)
    has_timed_out = False
    stop_event = asyncio.Event()

    async def handle_request(request: TrainingRequest) -> FitResult | int:
        nonlocal has_timed_out
        try:
            with _exit_after(timeout_seconds + EXIT_DELAY_SECONDS):
                async with asyncio.timeout(timeout_seconds):
                    return await asyncio.to_thread(trainer.handle_request, request)
        except TimeoutError:
            has_timed_out = True
            message = f"The fit was stopped after fit_timeout_seconds={timeout_seconds:g}"
            raise FitError(message) from None

    async def process_next_job() -> None:
        if not has_timed_out:
            await storage.jobs.process_next_job("training", handle_request)
        if has_timed_out:
            stop_event.set()

    async def send_heartbeat() -> None:
        await storage.redis.probe()
        await storage.jobs.send_trainer_heartbeat()

    async with run_in_background(
        run_periodically(send_heartbeat, HEARTBEAT_INTERVAL_SECONDS),
        run_periodically(process_next_job),
    ):
        await stop_event.wait()


@contextmanager
def _exit_after(seconds: float) -> Iterator[None]:
    """Have the kernel end the process, which works even if a library never releases the GIL."""
    signal.alarm(ceil(seconds))
    try:
        yield
    finally:
        signal.alarm(0)
