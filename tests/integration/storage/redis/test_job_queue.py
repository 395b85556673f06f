import asyncio

import pytest

from armlane.errors import ErrorCode, InputError, UnavailableError
from armlane.lifecycle.commands import Command
from armlane.storage.redis import job_queue
from armlane.storage.redis.job_queue import JobAbandonedError, JobQueue
from armlane.storage.redis.leader_lease import LeaderLease
from armlane.storage.redis.messages import (
    AggregateMetricsRequest,
    ApplyCommandRequest,
    EndEpochRequest,
    EvaluateRequest,
    FitRequest,
    FitResult,
    Job,
    TrainingInputs,
)
from armlane.training.offline_evaluation import EvaluationConfig
from tests.harness.arms import make_spec
from tests.harness.plans import make_epoch

pytestmark = pytest.mark.anyio

INPUTS = TrainingInputs(seed=0, epoch_number=1, snapshot_version="snapshot")
FIT_REQUEST = FitRequest(inputs=INPUTS, spec=make_spec("ensemble"))
EVALUATE_REQUEST = EvaluateRequest(
    inputs=INPUTS,
    spec=make_spec("mf"),
    config=EvaluationConfig(fallback_kind="random", list_length=3),
)


@pytest.fixture
def jobs(redis):
    return JobQueue(redis)


@pytest.fixture
def single_heartbeat_check(monkeypatch):
    monkeypatch.setattr(job_queue, "MAX_MISSED_HEARTBEATS", 1)


async def wait_for_blocking_reads(redis, count):
    """Take as long as a submitter takes to check for a heartbeat `count` times."""
    for _ in range(count):
        await redis.pop_blocking("empty")


async def submit_and_process(jobs, job_request, handler):
    submission = asyncio.create_task(jobs.submit(job_request))
    while not await jobs.process_next_job(job_request.queue, handler):
        pass
    return await submission


@pytest.mark.parametrize(
    ("job_request", "result"),
    [
        (EndEpochRequest(settle=True, note="sale"), make_epoch(2, shares={"mf": 0.5, "ease": 0.5})),
        (ApplyCommandRequest(command=Command(pin=False)), make_epoch(3)),
        (AggregateMetricsRequest(), None),
        (FIT_REQUEST, FitResult(model_version="model", fit_seconds=0.5)),
        (EVALUATE_REQUEST, 7),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_request_and_result_keep_their_types(job_request, result, jobs):
    async def handle_request(received_request):
        assert received_request == job_request
        return result

    assert await submit_and_process(jobs, job_request, handle_request) == result


async def test_submit_raises_the_error_of_the_handler(jobs):
    async def reject_request(_):
        raise InputError("No such arm", "arm", ErrorCode.UNKNOWN_ARM)

    with pytest.raises(InputError, match="arm: No such arm") as raised:
        await submit_and_process(jobs, EndEpochRequest(), reject_request)
    assert raised.value.code is ErrorCode.UNKNOWN_ARM


async def test_unexpected_error_is_raised_in_both_processes(jobs):
    async def crash(_):
        raise KeyError("secret")

    submission = asyncio.create_task(jobs.submit(EndEpochRequest()))
    with pytest.raises(KeyError):
        await jobs.process_next_job("epochs", crash)
    with pytest.raises(UnavailableError, match=r"^The worker raised KeyError; see its log$"):
        await submission


async def test_submit_waits_while_the_handler_runs(standalone_redis, monkeypatch):
    async def evaluate_slowly(_):
        await wait_for_blocking_reads(standalone_redis, count=3)
        return 7

    monkeypatch.setattr(job_queue, "MAX_MISSED_HEARTBEATS", 2)
    jobs = JobQueue(standalone_redis)
    assert await submit_and_process(jobs, EVALUATE_REQUEST, evaluate_slowly) == 7


@pytest.mark.usefixtures("single_heartbeat_check")
async def test_job_without_a_heartbeat_is_abandoned(jobs, redis):
    submission = asyncio.create_task(jobs.submit(FIT_REQUEST))
    assert await redis.pop_blocking(redis.make_key("jobs:queue:training"))
    with pytest.raises(JobAbandonedError, match="trainer"):
        await submission


@pytest.mark.usefixtures("single_heartbeat_check")
async def test_job_without_a_consumer_is_withdrawn(jobs, redis):
    with pytest.raises(UnavailableError, match="No worker"):
        await jobs.submit(EndEpochRequest())
    assert await redis.execute("LLEN", redis.make_key("jobs:queue:epochs")) == 0


async def test_job_stays_queued_while_the_leader_is_busy(standalone_redis, monkeypatch):
    async def aggregate_metrics(_):
        return None

    monkeypatch.setattr(job_queue, "MAX_MISSED_HEARTBEATS", 2)
    jobs = JobQueue(standalone_redis)
    await LeaderLease(standalone_redis).acquire("worker")
    submission = asyncio.create_task(jobs.submit(AggregateMetricsRequest()))
    await wait_for_blocking_reads(standalone_redis, count=3)
    assert await jobs.process_next_job("metrics", aggregate_metrics)
    await submission


async def test_jobs_are_processed_when_redis_is_full(full_redis):
    async def publish_epoch(_):
        return make_epoch(2)

    epoch = await submit_and_process(JobQueue(full_redis), EndEpochRequest(), publish_epoch)
    assert epoch.number == 2


async def test_invalid_job_does_not_block_its_queue(jobs, redis):
    async def publish_epoch(_):
        return make_epoch(2)

    await redis.execute("RPUSH", redis.make_key("jobs:queue:epochs"), "{truncated")
    assert await submit_and_process(jobs, EndEpochRequest(), publish_epoch) == make_epoch(2)


async def test_job_that_no_submitter_awaits_is_discarded(jobs, redis):
    job = Job(request=ApplyCommandRequest(command=Command(pin="mf")))
    await redis.execute("RPUSH", redis.make_key("jobs:queue:epochs"), job.model_dump_json())
    assert await jobs.take_job("epochs") is None
