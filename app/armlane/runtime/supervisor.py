"""Child processes that report when they are ready, and that never outlive their parent."""

import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from threading import Thread
from typing import NoReturn

from setproctitle import setproctitle

from armlane.errors import ArmlaneError
from armlane.runtime.logging_config import LoggingConfig, configure_logging, get_logging_config

logger = logging.getLogger(__name__)

STOP_TIMEOUT_SECONDS = 20
"""A child that has not exited this long after it was told to stop is killed."""
RESTART_DELAY_SECONDS = 0.5

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["armlane.runtime.preload"])


class ParentPipe:
    """A child's end of its pipe. The other end closes when the parent stops the child, or dies."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def report_ready(self, description: str = "") -> None:
        self._send_report(description)

    def report_error(self, error: ArmlaneError) -> None:
        self._send_report(error)

    def wait_until_closed(self, timeout: float | None = None) -> bool:
        """Return False if the pipe is still open after `timeout` seconds."""
        return self._pipe.poll(timeout)  # The parent never writes, so readable means closed.

    def terminate_on_close(self) -> None:
        """Start a thread that sends SIGTERM to this process when the pipe closes."""

        def watch_pipe() -> None:
            self.wait_until_closed()
            os.kill(os.getpid(), signal.SIGTERM)

        Thread(target=watch_pipe, daemon=True).start()

    def _send_report(self, report: str | ArmlaneError) -> None:
        with suppress(OSError):  # The parent may have closed its end.
            self._pipe.send(report)


type EntryPoint = Callable[[ParentPipe], None]
"""The main function of a child. It must be picklable, as a `partial` of a global function is."""


class ChildProcess:
    def __init__(self, name: str, entry_point: EntryPoint) -> None:
        self._name = name
        self._entry_point = entry_point
        self._start()

    @property
    def sentinel(self) -> int:
        """A file descriptor that becomes readable when the process exits."""
        return self._process.sentinel

    def wait_until_ready(self) -> str:
        """Return the description that the child reported, or raise the error that stopped it."""
        try:
            report: str | ArmlaneError = self._pipe.recv()
        except EOFError, ConnectionError:
            raise ArmlaneError(f"The {self._name} exited") from None
        if isinstance(report, ArmlaneError):
            raise report
        return report

    def restart_if_exited(self) -> None:
        if self._process.is_alive():
            return
        error = self._read_exit_error()
        logger.warning("%s (exit status %s); restarting", error, self._process.exitcode)
        self.stop()
        self._start()

    def stop(self) -> None:
        self._pipe.close()
        self._process.join(STOP_TIMEOUT_SECONDS)
        self._process.kill()

    def _start(self) -> None:
        self._pipe, child_pipe = _context.Pipe()
        with child_pipe:
            self._process = _context.Process(
                target=_run_child,
                args=(self._name, self._entry_point, ParentPipe(child_pipe), get_logging_config()),
            )
            self._process.start()

    def _read_exit_error(self) -> ArmlaneError:
        """Skip any unread report of readiness, and return the error that follows it."""
        try:
            while True:
                self.wait_until_ready()
        except ArmlaneError as error:
            return error


class Supervisor(ExitStack):
    """On exit, it stops its children and closes its other resources, in reverse order."""

    def __init__(self) -> None:
        super().__init__()
        self._children: list[ChildProcess] = []

    def start_child(self, name: str, entry_point: EntryPoint) -> ChildProcess:
        child = ChildProcess(name, entry_point)
        self._children.append(child)
        self.callback(child.stop)
        return child

    def supervise_children(self) -> NoReturn:
        """Restart every child that exits, until interrupted.

        It does not wait for a restarted child to be ready, which may depend on another's restart.
        """
        while True:
            wait([child.sentinel for child in self._children])
            time.sleep(RESTART_DELAY_SECONDS)
            for child in self._children:
                child.restart_if_exited()


def _run_child(
    name: str, entry_point: EntryPoint, parent: ParentPipe, logging_config: LoggingConfig
) -> None:
    # Ctrl-C signals the whole process group, but the parent must stop its children in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logging(logging_config.level, is_json=logging_config.is_json)
    setproctitle(f"armlane: {name}")
    try:
        entry_point(parent)
    except ArmlaneError as error:
        parent.report_error(error)
    except OSError as error:
        parent.report_error(ArmlaneError(str(error)))
