"""Faults of fits and of their artifacts."""

import os
import time
from contextlib import suppress

from loadtest.deployment import FAULTY_ARM, Need
from loadtest.faulty_arm import FitFault
from loadtest.injections.registry import register_fault
from tests.harness.scenarios import make_user_ids
from tests.harness.waiting import wait_until

MAX_PIN_SECONDS = 1


@register_fault()
def model_file_truncated(deployment):
    """A process that has mapped the file gets SIGBUS on its next read."""
    for path in deployment.installation.data_directory.glob(f"models/*-{FAULTY_ARM}-*/*.npy"):
        with suppress(FileNotFoundError):  # the worker deletes the artifacts of earlier epochs
            os.truncate(path, 100)


@register_fault()
def fit_raises(deployment):
    _fail_fits(deployment, FitFault.RAISE, expected_message="RuntimeError")


@register_fault()
def fit_is_refused_memory(deployment):
    _fail_fits(deployment, FitFault.EXHAUST_MEMORY, expected_message="MemoryError")


@register_fault()
def fit_is_killed_for_memory(deployment):
    _fail_fits(deployment, FitFault.KILL_PROCESS, expected_message="exited")


@register_fault(needs=[Need.SHORT_FIT_TIMEOUT])
def fit_never_ends(deployment):
    """A pin holds meanwhile, and the fit is stopped at its deadline."""
    server = deployment.server
    with deployment.inject_fit_fault(FitFault.BLOCK):
        started_at = time.monotonic()
        server.pin_arm("popularity")
        pin_seconds = time.monotonic() - started_at
        wait_until(lambda: "fit_timeout_seconds" in str(server.list_epochs()[0]["failures"]), 60)
    served_arms = {each["arm"] for each in server.recommend_all(make_user_ids(50))}
    server.call("DELETE", "/admin/pin")
    assert served_arms == {"popularity"}, "the pin was lost"
    assert pin_seconds <= MAX_PIN_SECONDS, f"the pin took {pin_seconds:.1f} s"


def _fail_fits(deployment, fault, expected_message):
    """Check that the failure is reported, and that the arm keeps serving its previous model."""
    server = deployment.server

    def is_failure_reported():
        return expected_message in server.end_epoch()["failures"].get(FAULTY_ARM, "")

    with deployment.inject_fit_fault(fault):
        wait_until(is_failure_reported, timeout=90)
        recommendations = server.recommend_all(make_user_ids(200))
        assert not any(each["fallback"] for each in recommendations if each["arm"] == FAULTY_ARM)
