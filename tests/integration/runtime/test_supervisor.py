from functools import partial

import psutil
import pytest

from armlane.errors import ArmlaneError, InputError
from armlane.runtime.supervisor import Supervisor
from tests.harness import children
from tests.harness.waiting import wait_until


def test_children_stop_in_reverse_order(tmp_path):
    path = tmp_path / "stopped"
    with Supervisor() as supervisor:
        for name in ("first", "second"):
            entry_point = partial(children.record_stop, path=path, name=name)
            supervisor.start_child(name, entry_point).wait_until_ready()
    assert path.read_text().split() == ["second", "first"]


def test_error_of_a_child_is_raised_in_the_parent():
    with Supervisor() as supervisor, pytest.raises(InputError, match="port: Invalid value"):
        supervisor.start_child("server", children.reject_setting).wait_until_ready()


def test_child_that_exits_without_a_report_is_named():
    with Supervisor() as supervisor, pytest.raises(ArmlaneError, match="The server exited"):
        supervisor.start_child("server", children.exit_without_report).wait_until_ready()


def test_killed_child_is_restarted(caplog):
    with Supervisor() as supervisor:
        child = supervisor.start_child("server", children.report_process_id)
        first_process_id = int(child.wait_until_ready())
        psutil.Process(first_process_id).kill()

        def has_restarted():
            child.restart_if_exited()
            return "exit status -9" in caplog.text

        wait_until(has_restarted)
        assert int(child.wait_until_ready()) != first_process_id
