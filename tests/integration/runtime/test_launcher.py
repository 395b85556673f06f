import subprocess
import sys

import pytest

from armlane.errors import InputError
from armlane.runtime.launcher import bind_socket
from tests.harness.ports import LOOPBACK


def test_parent_process_does_not_import_the_service():
    code = "import sys, armlane.runtime.launcher; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    service_modules = {"fastapi", "uvicorn", "sqlalchemy", "redis", "armlane_worker"}
    assert service_modules.isdisjoint(output.split())


def test_port_in_use_is_an_input_error():
    with bind_socket(LOOPBACK, 0) as listener:
        listener.listen()
        port = listener.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port}"), bind_socket(LOOPBACK, port):
            pass
