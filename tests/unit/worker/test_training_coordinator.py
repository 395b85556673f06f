import pytest

from armlane.errors import UnavailableError
from armlane.lifecycle.plan import TrainingResults
from armlane.storage.redis.job_queue import JobAbandonedError
from armlane.storage.redis.messages import EvaluateRequest, FitResult, TrainingInputs
from armlane.training.fitting import FitError
from armlane.training.offline_evaluation import EvaluationConfig
from armlane_worker.training_coordinator import TrainingCoordinator
from tests.harness.arms import make_spec

pytestmark = pytest.mark.anyio

MF = make_spec("mf")
EASE = make_spec("ease")
ENSEMBLE = make_spec("ensemble", of=["mf", "ease"])
NO_MODELS = TrainingResults()


class FakeJobQueue:
    """Raises an algorithm's `errors` in order, and then succeeds."""

    def __init__(self):
        self.requests = []
        self.errors = {}

    @property
    def algorithms(self):
        return [request.spec.algorithm for request in self.requests]

    async def submit(self, request):
        self.requests.append(request)
        algorithm = request.spec.algorithm
        if errors := self.errors.get(algorithm):
            raise errors.pop(0)
        if isinstance(request, EvaluateRequest):
            return 5
        return FitResult(model_version=f"new-{algorithm}", fit_seconds=1)


@pytest.fixture
def jobs():
    return FakeJobQueue()


@pytest.fixture
def coordinator(jobs):
    inputs = TrainingInputs(seed=0, epoch_number=2, snapshot_version="snapshot")
    return TrainingCoordinator(jobs, inputs, on_saved=lambda version: None)


async def test_members_are_fitted_once(coordinator, jobs):
    await coordinator.fit_models([ENSEMBLE, MF], NO_MODELS, refit_all=True)
    assert jobs.algorithms == ["mf", "ease", "ensemble"]


async def test_previous_model_is_the_warm_start(coordinator, jobs):
    await coordinator.fit_models([MF], TrainingResults(model_versions={MF: "v1"}), refit_all=True)
    assert jobs.requests[0].previous_version == "v1"


async def test_new_composite_arm_reuses_fitted_members(coordinator, jobs):
    previous = TrainingResults(model_versions={MF: "v1"})
    await coordinator.fit_models([MF, ENSEMBLE], previous, refit_all=False)
    assert jobs.algorithms == ["ease", "ensemble"]


async def test_failed_fit_keeps_the_previous_model(coordinator, jobs):
    jobs.errors["mf"] = [FitError("diverged")]
    previous = TrainingResults(model_versions={MF: "v1"})
    report = await coordinator.fit_models([MF, EASE], previous, refit_all=True)
    assert report.model_versions == {MF: "v1", EASE: "new-ease"}
    assert report.failures == {MF: "diverged"}


@pytest.mark.parametrize(("refit_all", "expected"), [(True, {}), (False, {MF: "diverged"})])
async def test_failure_is_kept_until_the_next_fit(refit_all, expected, coordinator):
    previous = TrainingResults(model_versions={MF: "v1"}, failures={MF: "diverged"})
    report = await coordinator.fit_models([MF], previous, refit_all=refit_all)
    assert report.failures == expected


async def test_abandoned_job_is_submitted_again(coordinator, jobs):
    jobs.errors["mf"] = [JobAbandonedError("stopped")]
    report = await coordinator.fit_models([MF], NO_MODELS, refit_all=True)
    assert report.model_versions == {MF: "new-mf"}


async def test_job_abandoned_twice_is_the_failure_of_its_arm(coordinator, jobs):
    jobs.errors["mf"] = [JobAbandonedError("stopped"), JobAbandonedError("stopped")]
    report = await coordinator.fit_models([MF], NO_MODELS, refit_all=True)
    assert "memory limit" in report.failures[MF]


async def test_outage_is_not_the_failure_of_an_arm(coordinator, jobs):
    jobs.errors["mf"] = [UnavailableError("Redis is unavailable")]
    with pytest.raises(UnavailableError):
        await coordinator.fit_models([MF], NO_MODELS, refit_all=True)


async def test_failed_evaluation_has_no_hits(coordinator, jobs):
    jobs.errors["mf"] = [FitError("diverged")]
    config = EvaluationConfig(fallback_kind="random", list_length=3)
    results = await coordinator.evaluate_arms({"a": MF, "b": EASE}, config)
    assert results.held_out_hits == {"a": 0, "b": 5}
    assert results.failures == {"a": "diverged"}
