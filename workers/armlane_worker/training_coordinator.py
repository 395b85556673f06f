"""Distributes one epoch's fits and evaluations to the trainers, and collects the results."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from armlane.arms.spec import ArmSpec, list_in_fit_order
from armlane.lifecycle.plan import OfflineEvaluationResults, TrainingResults
from armlane.storage.redis.job_queue import JobAbandonedError, JobQueue
from armlane.storage.redis.messages import EvaluateRequest, FitRequest, JobRequest, TrainingInputs
from armlane.training.fitting import FitError
from armlane.training.offline_evaluation import EvaluationConfig

MAX_CONCURRENT_JOBS = 32
MAX_ATTEMPTS = 2
"""An abandoned job is submitted again, because its trainer may only have been restarted."""


@dataclass
class FitReport:
    """The latest model or failure of every spec, and the duration of this epoch's fits."""

    model_versions: dict[ArmSpec, str]
    failures: dict[ArmSpec, str]
    fit_seconds: dict[ArmSpec, float] = field(default_factory=dict)

    @property
    def results(self) -> TrainingResults:
        return TrainingResults(model_versions=self.model_versions, failures=self.failures)


class TrainingCoordinator:
    def __init__(
        self, jobs: JobQueue, inputs: TrainingInputs, on_saved: Callable[[str], None]
    ) -> None:
        """`on_saved` gets the version of each new model."""
        self._jobs = jobs
        self._inputs = inputs
        self._on_saved = on_saved
        self._job_limit = asyncio.Semaphore(MAX_CONCURRENT_JOBS)

    async def fit_models(
        self, specs: Iterable[ArmSpec], previous: TrainingResults, *, refit_all: bool
    ) -> FitReport:
        """Fit `specs` and their members, once each. A spec whose fit fails keeps its model.

        Without `refit_all`, only the specs that have no model and no failure in `previous` are
        fitted.
        """
        report = FitReport(
            model_versions=dict(previous.model_versions), failures=dict(previous.failures)
        )

        due_specs = [
            spec
            for spec in list_in_fit_order(specs)
            if refit_all or not (spec in report.model_versions or spec in report.failures)
        ]
        await asyncio.gather(*(self._fit_model(spec, report) for spec in due_specs))
        return report

    async def evaluate_arms(
        self, specs_by_arm: Mapping[str, ArmSpec], config: EvaluationConfig
    ) -> OfflineEvaluationResults:
        """An arm whose evaluation fails has no hits."""
        held_out_hits = dict.fromkeys(specs_by_arm, 0)
        failures = {}

        async def evaluate_arm(arm: str) -> None:
            request = EvaluateRequest(inputs=self._inputs, spec=specs_by_arm[arm], config=config)
            try:
                held_out_hits[arm] = await self._submit_job(request, request.spec)
            except FitError as error:
                failures[arm] = str(error)

        await asyncio.gather(*map(evaluate_arm, specs_by_arm))
        return OfflineEvaluationResults(held_out_hits=held_out_hits, failures=failures)

    async def _fit_model(self, spec: ArmSpec, report: FitReport) -> None:
        report.failures.pop(spec, None)
        request = FitRequest(
            inputs=self._inputs,
            spec=spec,
            previous_version=report.model_versions.get(spec),
        )
        try:
            result = await self._submit_job(request, spec)
        except FitError as error:
            report.failures[spec] = str(error)
            return
        self._on_saved(result.model_version)
        report.model_versions[spec] = result.model_version
        report.fit_seconds[spec] = result.fit_seconds

    async def _submit_job[ResultT](self, request: JobRequest[ResultT], spec: ArmSpec) -> ResultT:
        for _ in range(MAX_ATTEMPTS):
            with suppress(JobAbandonedError):
                async with self._job_limit:
                    return await self._jobs.submit(request)
        raise FitError(
            f"Trainer process exited on all {MAX_ATTEMPTS} attempts "
            f"(algorithm={spec.algorithm!r}); check its memory limit"
        )
