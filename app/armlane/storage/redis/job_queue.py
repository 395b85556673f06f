"""Request and reply between processes, over Redis lists.

An abandoned job fails instead of being delivered again, and only heartbeats can tell it from a
long fit. So the acknowledgements of Redis Streams would replace none of this module.
"""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import ValidationError

from armlane.common.periodic_tasks import run_in_background, run_periodically
from armlane.errors import ArmlaneError, UnavailableError
from armlane.storage.redis.connection import RedisConnection
from armlane.storage.redis.leader_lease import LeaderLease
from armlane.storage.redis.messages import Job, JobError, JobReply, JobRequest, QueueName

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_SECONDS = 1
JOB_HEARTBEAT_TTL_SECONDS = 6
SUBMITTER_HEARTBEAT_TTL_SECONDS = 10
TRAINER_HEARTBEAT_TTL_SECONDS = 60
"""Long, because a library that holds the GIL during a fit delays the heartbeat."""
MAX_MISSED_HEARTBEATS = 3
"""How many consecutive checks, one after each blocking read, may find no heartbeat."""
REPLY_TTL_SECONDS = 60

type JobHandler = Callable[[Any], Awaitable[object]]
"""Takes any request of one queue, and returns that request's type of result."""


class JobAbandonedError(UnavailableError):
    """The process that took a job exited or froze before it replied."""


class JobQueue:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._leader_lease = LeaderLease(redis)
        self._trainer_heartbeat_key = redis.make_key("jobs:trainer_heartbeat")

    async def submit[ResultT](self, request: JobRequest[ResultT]) -> ResultT:
        """Return the result of `request`, or raise the error that its handler raised.

        There is no timeout while a process is working on it. If no consumer is running, the job
        is withdrawn and `UnavailableError` is raised.
        """
        job = Job.model_validate({"request": request})
        record = job.model_dump_json()
        await self._send_submitter_heartbeat(job)
        await self._redis.execute_ignoring_oom("RPUSH", self._make_queue_key(request.queue), record)
        reply = await self._wait_for_reply(job, record)
        if reply.error:
            raise reply.error.to_exception()
        result: ResultT = request.result_adapter.validate_python(reply.result)
        return result

    async def process_next_job(self, queue: QueueName, handler: JobHandler) -> bool:
        """Handle one job. Return False if none arrived during one blocking read."""
        job = await self.take_job(queue)
        if job is None:
            return False
        await self.process_job(job, handler)
        return True

    async def take_job(self, queue: QueueName) -> Job | None:
        """Return the next job, or None if no valid one arrived during one blocking read."""
        record = await self._redis.pop_blocking(self._make_queue_key(queue))
        if record is None:
            return None
        try:
            job = Job.model_validate_json(record)
        except ValidationError:
            logger.warning("Discarding an invalid job from queue %r", queue)
            return None
        # Its submitter has exited, or Redis has loaded it from a snapshot after it was done.
        is_awaited = await self._redis.execute("EXISTS", self._make_submitter_key(job))
        return job if is_awaited else None

    async def process_job(self, job: Job, handler: JobHandler) -> None:
        """Reply with the result of `handler`, or with its error."""
        try:
            reply = await self._run_handler(job, handler)
        except Exception as error:
            failure = UnavailableError(f"The worker raised {type(error).__name__}; see its log")
            await self._send_reply(job, JobReply(error=JobError.from_exception(failure)))
            raise
        await self._send_reply(job, reply)

    async def send_trainer_heartbeat(self) -> None:
        """Signal that the training queue has a consumer. For the others, the lease does that."""
        await self._send_heartbeat(self._trainer_heartbeat_key, TRAINER_HEARTBEAT_TTL_SECONDS)

    async def _wait_for_reply(self, job: Job, record: str) -> JobReply:
        queue = job.request.queue
        queue_key = self._make_queue_key(queue)
        consumer = "trainer" if queue == "training" else "worker"
        was_queued = True
        missed_count = 0
        while (reply := await self._redis.pop_blocking(self._make_reply_key(job))) is None:
            await self._send_submitter_heartbeat(job)
            is_queued = await self._redis.execute("LPOS", queue_key, record) is not None
            if is_queued != was_queued:
                was_queued = is_queued
                missed_count = 0
            is_alive = await (self._has_consumer(queue) if is_queued else self._is_running(job))
            missed_count = 0 if is_alive else missed_count + 1
            if missed_count < MAX_MISSED_HEARTBEATS:
                continue
            if not is_queued:
                raise JobAbandonedError(f"The {consumer} stopped before it replied")
            # LREM removes nothing if a consumer has taken the job since the check above.
            if await self._redis.execute("LREM", queue_key, 1, record):
                raise UnavailableError(f"No {consumer} is running, so nothing was changed")
        return JobReply.model_validate_json(reply)

    async def _has_consumer(self, queue: QueueName) -> bool:
        if queue == "training":
            return bool(await self._redis.execute("EXISTS", self._trainer_heartbeat_key))
        return await self._leader_lease.has_leader()

    async def _is_running(self, job: Job) -> bool:
        return bool(await self._redis.execute("EXISTS", self._make_heartbeat_key(job)))

    async def _run_handler(self, job: Job, handler: JobHandler) -> JobReply:
        async def send_heartbeat() -> None:
            await self._send_heartbeat(self._make_heartbeat_key(job), JOB_HEARTBEAT_TTL_SECONDS)

        heartbeats = run_periodically(send_heartbeat, HEARTBEAT_INTERVAL_SECONDS)
        try:
            async with run_in_background(heartbeats):
                result = await handler(job.request)
        except ArmlaneError as error:
            return JobReply(error=JobError.from_exception(error))
        return JobReply(result=job.request.result_adapter.dump_python(result, mode="json"))

    async def _send_submitter_heartbeat(self, job: Job) -> None:
        await self._send_heartbeat(self._make_submitter_key(job), SUBMITTER_HEARTBEAT_TTL_SECONDS)

    async def _send_heartbeat(self, key: str, ttl_seconds: int) -> None:
        await self._redis.execute_ignoring_oom("SET", key, 1, "EX", ttl_seconds)

    async def _send_reply(self, job: Job, reply: JobReply) -> None:
        keys = [self._make_reply_key(job)]
        await self._redis.run_script("push_reply", keys, reply.model_dump_json(), REPLY_TTL_SECONDS)

    def _make_queue_key(self, queue: QueueName) -> str:
        return self._redis.make_key(f"jobs:queue:{queue}")

    def _make_reply_key(self, job: Job) -> str:
        return self._redis.make_key(f"jobs:reply:{job.id}")

    def _make_heartbeat_key(self, job: Job) -> str:
        return self._redis.make_key(f"jobs:heartbeat:{job.id}")

    def _make_submitter_key(self, job: Job) -> str:
        return self._redis.make_key(f"jobs:submitter:{job.id}")
