import asyncio

import pytest

from armlane.storage.redis.messages import FitRequest, TrainingInputs
from armlane.training.fitting import FitError
from armlane_worker.snapshot_builder import SnapshotBuilder
from armlane_worker.trainer import process_training_jobs
from tests.harness.arms import make_spec

pytestmark = pytest.mark.anyio


@pytest.mark.usefixtures("clicks")
async def test_fit_past_its_deadline_fails_and_ends_the_trainer(storage, clock, block_random_arm):
    checkpoint = SnapshotBuilder(storage, clock).build_checkpoint(None, 1, on_saved=[].append)
    inputs = TrainingInputs(seed=0, epoch_number=1, snapshot_version=checkpoint.snapshot_version)
    fit = block_random_arm()
    trainer = asyncio.create_task(process_training_jobs(storage, timeout_seconds=0.01))
    with pytest.raises(FitError, match=r"fit_timeout_seconds=0\.01"):
        await storage.jobs.submit(FitRequest(inputs=inputs, spec=make_spec("random")))
    await trainer
    fit.may_finish.set()
