"""A plugin arm whose fit fails in the way that a file in the working directory names."""

import os
import signal
import time
from enum import StrEnum, auto
from pathlib import Path

import numpy as np

from armlane.arms.mf import MatrixFactorisation

FAULT_FILENAME = "fit-fault"
BLOCKED_FILENAME = "fit-is-blocked"


class FitFault(StrEnum):
    NONE = auto()
    RAISE = auto()
    EXHAUST_MEMORY = auto()
    KILL_PROCESS = auto()
    """As the kernel does when memory runs out."""
    BLOCK = auto()
    """Create `BLOCKED_FILENAME`, and wait until the fault is changed."""


class FaultyArm(MatrixFactorisation):
    def fit(self, data, previous, rng):
        match _read_fault():
            case FitFault.RAISE:
                raise RuntimeError("injected fault")
            case FitFault.EXHAUST_MEMORY:
                np.ones(1 << 50)
            case FitFault.KILL_PROCESS:
                os.kill(os.getpid(), signal.SIGKILL)
            case FitFault.BLOCK:
                Path(BLOCKED_FILENAME).touch()
                while _read_fault() == FitFault.BLOCK:
                    time.sleep(0.05)
        return super().fit(data, previous, rng)


def _read_fault():
    return Path(FAULT_FILENAME).read_text()
