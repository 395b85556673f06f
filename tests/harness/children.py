"""Entry points for supervised child processes, which must be importable by name."""

import os

from armlane.errors import InputError


def report_process_id(parent):
    parent.report_ready(str(os.getpid()))
    parent.wait_until_closed()


def record_stop(parent, path, name):
    parent.report_ready()
    parent.wait_until_closed()
    with path.open("a") as file:
        print(name, file=file)


def reject_setting(parent):
    raise InputError("Invalid value", "port")


def exit_without_report(parent):
    os._exit(1)
