"""The installed `armlane` command and its HTTP API, driven as a user drives them."""

import csv
import io
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.harness.ports import LOOPBACK, reserve_port
from tests.harness.waiting import wait_until

ARMLANE_PROGRAM = Path(sys.executable).with_name("armlane")
API_KEY = "test-api-key"
ADMIN_KEY = "test-admin-key"
COMMAND_TIMEOUT_SECONDS = 180
STOP_TIMEOUT_SECONDS = 30
CONCURRENT_REQUEST_COUNT = 8


class Installation:
    """A working directory and its `settings`, which commands receive as ARMLANE_* variables.

    On exit it stops the processes that it started, and fails if one of them logged a traceback.
    """

    def __init__(self, directory, **settings):
        self.directory = directory
        self.data_directory = directory / "armlane-data"
        self.settings = {"api_key": API_KEY, "admin_key": ADMIN_KEY} | settings
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("ARMLANE_")
        }
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.close()
        for process in self.processes:
            log = process.read_log()
            assert "Traceback" not in log, log

    def run(self, *arguments, expected_status=0):
        """Run a command to its end, and return the `CompletedProcess`."""
        result = subprocess.run(
            _build_command(arguments),
            env=self.build_environment(),
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
        assert result.returncode == expected_status, result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def start(self, *arguments):
        """Start a command, and return its `BackgroundProcess`."""
        process = BackgroundProcess(
            _build_command(arguments),
            environment=self.build_environment(),
            directory=self.directory,
            log_path=self.directory / f"{len(self.processes)}.log",
        )
        self.processes.append(process)
        return process

    def serve(self, *arguments, command="serve", port=None, timeout=90):
        """Start `command`, and return its `Server` once that is ready."""
        port = port or reserve_port()
        server = Server(self.start(command, "--port", port, *arguments), port)
        wait_until(server.is_ready, timeout, ignored_errors=[httpx.TransportError])
        return server

    def write_csv(self, name, rows):
        path = self.directory / name
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return path

    def import_rows(self, rows, *arguments):
        return self.run("import", self.write_csv("ratings.csv", rows), *arguments)

    def export_rows(self, table, *arguments):
        """Return the rows of `armlane export`, as dictionaries."""
        output = self.run("export", table, *arguments).stdout
        return list(csv.DictReader(io.StringIO(output)))

    def install_plugin_arm(self, name, class_name, source):
        """Register the class in `source` under an entry point, as an installed package does."""
        (self.directory / "my_arms.py").write_text(source)
        metadata_directory = self.directory / "my_arms-1.dist-info"
        metadata_directory.mkdir()
        (metadata_directory / "METADATA").write_text("Name: my-arms\nVersion: 1\n")
        entry_points = f"[armlane.arms]\n{name} = my_arms:{class_name}\n"
        (metadata_directory / "entry_points.txt").write_text(entry_points)
        self.environment["PYTHONPATH"] = str(self.directory)

    def build_environment(self):
        variables = {
            f"ARMLANE_{name.upper()}": str(value)
            for name, value in self.settings.items()
            if value is not None
        }
        return self.environment | variables


def _build_command(arguments):
    return [ARMLANE_PROGRAM, *map(str, arguments)]


class BackgroundProcess(subprocess.Popen):
    """A command in its own process group, with both output streams in a log file."""

    def __init__(self, command, *, environment, directory, log_path):
        self._log_path = log_path
        with log_path.open("w") as log:
            super().__init__(
                command,
                env=environment,
                cwd=directory,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def read_log(self):
        return self._log_path.read_text()

    def find_children(self, role):
        """Return the descendants, as `psutil.Process`, whose title is `armlane: ROLE`."""
        descendants = psutil.Process(self.pid).children(recursive=True)
        title = f"armlane: {role}"
        return [child for child in descendants if " ".join(child.cmdline()).strip() == title]

    def stop(self):
        """Send SIGTERM, and expect a clean exit."""
        self.terminate()
        assert self.wait(STOP_TIMEOUT_SECONDS) == 0, self.read_log()

    def kill_group(self):
        os.killpg(self.pid, signal.SIGKILL)
        self.wait()

    def close(self):
        """End the whole process group, whatever its state."""
        self.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.wait(STOP_TIMEOUT_SECONDS)
        with suppress(ProcessLookupError):
            self.kill_group()


class Server:
    """A running API, called with the admin key."""

    def __init__(self, process, port):
        self.process = process
        self.port = port
        self.url = f"http://{LOOPBACK}:{port}"
        self.http = httpx.Client(
            base_url=self.url,
            headers=make_auth_headers(ADMIN_KEY),
            timeout=60,
            trust_env=False,
        )

    def is_ready(self):
        assert self.process.poll() is None, self.process.read_log()
        return self.http.get("/readyz").is_success

    def stop(self):
        self.process.stop()

    def kill(self):
        self.process.kill_group()

    def call(self, method, path, body=None, **query):
        """Return the JSON of a response that must have status 200."""
        response = self.http.request(method, path, json=body, params=query or None)
        assert response.status_code == 200, response.text
        return response.json()

    def recommend(self, user_id, n=10, **options):
        return self.call("POST", "/recommend", {"user_id": user_id, "n": n, **options})

    def recommend_all(self, user_ids, n=1, **options):
        """Return one recommendation for each user, in order. The requests are concurrent."""
        with ThreadPoolExecutor(CONCURRENT_REQUEST_COUNT) as pool:
            return list(pool.map(lambda user_id: self.recommend(user_id, n, **options), user_ids))

    def recommend_similar(self, item_id, n=10, **options):
        return self.call("POST", "/similar", {"item_id": item_id, "n": n, **options})

    def send_feedback(self, events):
        return self.call("POST", "/feedback", events)

    def put_items(self, *item_ids, **fields):
        return self.call("PUT", "/items", [{"item_id": item_id, **fields} for item_id in item_ids])

    def create_token(self, user_id, **options):
        return self.call("POST", "/tokens", {"user_id": user_id, **options})["token"]

    def end_epoch(self, **body):
        return self.call("POST", "/admin/epochs", body)

    def list_epochs(self):
        """Return the epochs, newest first."""
        return self.call("GET", "/admin/epochs")

    def get_lifecycle(self, **query):
        return self.call("GET", "/admin/lifecycle", **query)

    def set_lifecycle(self, **body):
        return self.call("PUT", "/admin/lifecycle", body)

    def pin_arm(self, arm, **query):
        return self.call("PUT", "/admin/pin", {"arm": arm}, **query)

    def get_stats(self, **query):
        return self.call("GET", "/admin/stats", **query)

    def get_total(self, counter, **query):
        """Return the sum over all arms of `counter`: "served", "hits" or "fallbacks"."""
        return sum(arm[counter] for arm in self.get_stats(**query)["arms"].values())

    def get_report(self, **query):
        return self.call("GET", "/admin/report", **query)


def make_auth_headers(key):
    return {"Authorization": f"Bearer {key}"}


def get_item_ids(recommendation):
    return [item["item_id"] for item in recommendation["items"]]


def make_click(recommendation, **fields):
    """Return the event for a click on the first item, with `fields` added or replaced."""
    return {
        "user_id": recommendation["user_id"],
        "recommendation_id": recommendation["recommendation_id"],
        "item_id": get_item_ids(recommendation)[0],
    } | fields
