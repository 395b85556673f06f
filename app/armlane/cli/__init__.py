"""The command line. Each command imports its dependencies when it runs, so `--help` is fast."""

import os
import sys

from armlane.errors import ArmlaneError, InputError
from armlane.runtime.garbage_collection import configure_garbage_collection
from armlane.runtime.logging_config import configure_logging

EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2

_BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main() -> None:
    _configure_native_libraries()
    configure_garbage_collection()
    configure_logging()
    # Child processes import this package too, and do not need Typer.
    from armlane.cli.commands import app

    try:
        app(prog_name="armlane")
    except (ArmlaneError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_INVALID_INPUT if isinstance(error, InputError) else EXIT_FAILURE)


def _configure_native_libraries() -> None:
    """Set variables that are read at load time: before NumPy is imported or a child starts."""
    # Requests multiply small matrices, where BLAS threads only spin and take CPU time.
    for variable in _BLAS_THREAD_VARIABLES:
        os.environ.setdefault(variable, "1")
    # With an arena for each thread, glibc never returns that thread's peak memory to the system.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
