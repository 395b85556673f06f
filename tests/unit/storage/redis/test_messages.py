import pytest

from armlane.errors import ArmlaneError, ErrorCode, InputError, UnavailableError
from armlane.storage.artifacts.serialisation import CorruptArtifactError
from armlane.storage.redis.job_queue import JobAbandonedError
from armlane.storage.redis.messages import JobError
from armlane.training.fitting import FitError


def transmit_error(error):
    record = JobError.from_exception(error).model_dump_json()
    return JobError.model_validate_json(record).to_exception()


@pytest.mark.parametrize(
    "error",
    [
        InputError("No such arm", "arm", ErrorCode.UNKNOWN_ARM),
        UnavailableError("SQL is unavailable"),
        FitError("ValueError: no data"),
        CorruptArtifactError("Truncated"),
        ArmlaneError("Internal"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_error_keeps_its_type_cause_field_and_code(error):
    received = transmit_error(error)
    assert type(received) is type(error)
    assert (received.cause, received.field, received.code) == (error.cause, error.field, error.code)


def test_abandoned_nested_job_does_not_mark_the_outer_job_as_abandoned():
    assert type(transmit_error(JobAbandonedError("The trainer stopped"))) is UnavailableError
